/*
 * Redis holds records and knows nothing of rates. A transaction runs here, on the records as this
 * process last saw them, and a record that it has never seen is guessed to be absent. One script
 * then writes the result if every record is as it was taken to be, or else returns them as they
 * are, and the transaction runs again. A group of decisions usually takes one round trip.
 *
 * On a hot key the last winner would win for ever, as only its copy is fresh. So whoever loses
 * twice takes the turn, and other writers stand back until it has committed.
 *
 *     fcgilimit:ID       8 bytes of expiry, then the record; the key expires with it
 *     fcgilimit:turn     who has the turn, for a moment
 *     fcgilimit:bans     the keys of automatic bans, by expiry, so that they can be listed
 *     fcgilimit:secret   what the hosts hash clients and sign cookies with
 *
 * The store's time is Redis's clock, which every reply tells.
 */
#include "store/redis/redis.h"

#include <endian.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "store/cache.h"
#include "store/redis/link.h"
#include "util/number.h"

#define PREFIX "fcgilimit:"

enum {
    KEY_SIZE = sizeof PREFIX - 1 + 16,
    EXPIRY_SIZE = 8,
    SHA_SIZE = 40,
    LOSSES_BEFORE_TURN = 1,
    BACKOFF_MAX = 8,
    SECRET_INTERVAL = 10000,
    CHAINS = 1024,
};

/* KEYS: the turn, then records. ARGV: who, whether to take the turn, then three for each record. */
static const char swap_script[] =
    "local time, found = redis.call('TIME'), {}\n"
    "local stale, writes = false, false\n"
    "for i = 2, #KEYS do\n"
    "  local expected = ARGV[3 * i - 3]\n"
    "  found[i - 1] = redis.call('GET', KEYS[i]) or ''\n"
    "  stale = stale or (expected ~= '*' and expected ~= found[i - 1])\n"
    "  writes = writes or ARGV[3 * i - 1] ~= ''\n"
    "end\n"
    "local turn = redis.call('GET', KEYS[1])\n"
    "if writes and turn and turn ~= ARGV[1] then return {time[1], time[2], found, 1} end\n"
    "if stale then\n"
    "  if ARGV[2] == '1' and not turn then redis.call('SET', KEYS[1], ARGV[1], 'PX', 100) end\n"
    "  return {time[1], time[2], found}\n"
    "end\n"
    "for i = 2, #KEYS do\n"
    "  local life = ARGV[3 * i - 1]\n"
    "  if life == '0' then redis.call('DEL', KEYS[i])\n"
    "  elseif life ~= '' then redis.call('SET', KEYS[i], ARGV[3 * i - 2], 'PX', life) end\n"
    "end\n"
    "if turn == ARGV[1] then redis.call('DEL', KEYS[1]) end\n"
    "return time";

static const char secret_script[] =
    "local time, secret = redis.call('TIME'), redis.call('GET', KEYS[1]) or ARGV[1]\n"
    "redis.call('SET', KEYS[1], secret, 'EX', 30 * 86400)\n"
    "return {time[1], time[2], secret}";

static const char list_ban_script[] =
    "redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, ARGV[3])\n"
    "redis.call('ZADD', KEYS[1], ARGV[2], ARGV[1])\n"
    "redis.call('PEXPIREAT', KEYS[1], redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2])";

enum { REPLY_SECONDS, REPLY_MICROSECONDS, REPLY_FOUND, REPLY_STAND_BACK };

/* A record that the transaction has touched. */
struct entry {
    struct entry *next;
    struct entry *next_in_chain;
    struct row seen;
    struct row written;
    bool is_read;
    bool is_written;
};

struct redis {
    struct backend backend;
    struct redis_link link;
    struct cache *cache;
    char sha[SHA_SIZE + 1];
    char name[17];
    uint8_t secret[SECRET_SIZE];
    atomic_bool *secret_changed;
    int64_t secret_checked;

    int64_t now;
    int losses;
    bool link_is_new;
    struct arena arena;
    struct entry *entries;
    struct entry *chains[CHAINS];
    struct text command;
};

static void key_of(uint64_t id, char key[KEY_SIZE + 1])
{
    const uint64_t big_endian = htobe64(id);
    sodium_bin2hex(stpcpy(key, PREFIX), 17, (const uint8_t *)&big_endian, sizeof big_endian);
}

static void decode(const redisReply *value, struct row *row)
{
    row->stored = value->type == REDIS_REPLY_STRING && (size_t)value->len >= EXPIRY_SIZE;
    if (!row->stored)
        return;
    uint64_t expires = 0;
    memcpy(&expires, value->str, EXPIRY_SIZE);
    row->record.expires = (int64_t)be64toh(expires);
    row->record.size = (uint16_t)min_size((size_t)value->len - EXPIRY_SIZE, RECORD_MAX);
    memcpy(row->record.bytes, value->str + EXPIRY_SIZE, row->record.size);
}

static void add_value(struct text *command, const struct row *row)
{
    uint8_t value[EXPIRY_SIZE + RECORD_MAX];
    const uint64_t expires = htobe64((uint64_t)row->record.expires);
    memcpy(mempcpy(value, &expires, EXPIRY_SIZE), row->record.bytes, row->record.size);
    redis_argument(command, value, row->stored ? EXPIRY_SIZE + (size_t)row->record.size : 0);
}

/* Redis read its clock between `asked` and now. The offset moves only as far as that demands. */
static bool take_time(struct redis *redis, const redisReply *reply, int64_t asked)
{
    if (reply == NULL)
        return false;
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements < 2 ||
        !reply->element[REPLY_SECONDS]->str || !reply->element[REPLY_MICROSECONDS]->str) {
        redis_link_close(&redis->link);
        return backend_fail(&redis->backend, "its reply is not that of Redis");
    }
    const int64_t time = strtoll(reply->element[REPLY_SECONDS]->str, NULL, 10) * SECOND +
                         strtoll(reply->element[REPLY_MICROSECONDS]->str, NULL, 10) / 1000;
    redis->backend.clock_offset =
        min64(max64(redis->backend.clock_offset, time - clock_boot()), time - asked);
    return true;
}

/* Offers this host's secret, in case there is none, and gets the one that stands. */
static bool agree_on_secret(struct redis *redis, uint8_t agreed[SECRET_SIZE])
{
    redis->secret_checked = clock_boot();
    redisReply *reply = redis_link_ask(&redis->link, "EVAL %s 1 " PREFIX "secret %b", secret_script,
                                       redis->secret, (size_t)SECRET_SIZE);
    bool has_one = take_time(redis, reply, redis->secret_checked);
    if (has_one && (reply->elements != 3 || reply->element[2]->len != SECRET_SIZE))
        has_one = backend_fail(&redis->backend, PREFIX "secret is not ours; delete it");
    if (has_one)
        memcpy(agreed, reply->element[2]->str, SECRET_SIZE);
    freeReplyObject(reply);
    return has_one;
}

static bool make_ready(struct redis *redis, int64_t patience, uint8_t agreed[SECRET_SIZE])
{
    memcpy(agreed, redis->secret, SECRET_SIZE);
    redis->link_is_new = redis->link.context == NULL;
    if (!redis->link_is_new) {
        redis_link_set_patience(&redis->link, patience);
        if (clock_boot() - redis->secret_checked < SECRET_INTERVAL ||
            agree_on_secret(redis, agreed))
            return true;
        return redis->link.was_hung_up_on && redis->link.context == NULL &&
               make_ready(redis, patience, agreed);
    }
    if (!redis_link_open(&redis->link, patience))
        return false;
    redisReply *sha = redis_link_ask(&redis->link, "SCRIPT LOAD %s", swap_script);
    if (sha != NULL && sha->len == SHA_SIZE)
        memcpy(redis->sha, sha->str, SHA_SIZE);
    freeReplyObject(sha);
    if (agree_on_secret(redis, agreed))
        return true;
    redis_link_close(&redis->link);
    return false;
}

bool redis_adopt_secret(struct backend *backend, int64_t patience, uint8_t secret[SECRET_SIZE])
{
    struct redis *redis = (struct redis *)backend;
    const bool agreed = make_ready(redis, patience, secret);
    memcpy(redis->secret, secret, SECRET_SIZE);
    return agreed;
}

static bool redis_begin(struct backend *backend, int64_t patience, struct moment *at)
{
    struct redis *redis = (struct redis *)backend;
    uint8_t agreed[SECRET_SIZE];
    if (!make_ready(redis, patience, agreed))
        return false;
    if (memcmp(agreed, redis->secret, SECRET_SIZE) != 0)
        *redis->secret_changed = true;
    redis->now = backend_moment(backend).now;
    *at = (struct moment){redis->now, redis->now};
    for (struct entry *entry = redis->entries; entry != NULL; entry = entry->next)
        entry->is_read = entry->is_written = false;
    return true;
}

static void fetch(struct redis *redis, const char *key, struct row *row)
{
    redisReply *value = redis_link_ask(&redis->link, "GET %s", key);
    row->stored = false;
    if (value != NULL)
        decode(value, row);
    freeReplyObject(value);
}

static struct entry *entry_for(struct redis *redis, uint64_t id, bool to_read)
{
    struct entry **chain = &redis->chains[id % CHAINS];
    for (struct entry *entry = *chain; entry != NULL; entry = entry->next_in_chain) {
        if (entry->seen.id == id)
            return entry;
    }
    struct entry *entry = arena_alloc(&redis->arena, sizeof *entry);
    entry->next = redis->entries;
    entry->next_in_chain = *chain;
    entry->seen.id = id;
    redis->entries = *chain = entry;
    if (cache_find(redis->cache, &entry->seen, 0)) {
        entry->seen.stored = entry->seen.stored && entry->seen.record.expires > redis->now;
    } else if (to_read && row_kind(id) == ROW_PAGE) { /* guessing would mislead the log's search */
        char key[KEY_SIZE + 1];
        key_of(id, key);
        fetch(redis, key, &entry->seen);
    }
    return entry;
}

static void redis_get(struct backend *backend, struct row *row)
{
    struct entry *entry = entry_for((struct redis *)backend, row->id, true);
    const struct row *current = entry->is_written ? &entry->written : &entry->seen;
    entry->is_read = entry->is_read || !entry->is_written;
    row->stored = current->stored;
    row->record = current->record;
}

static void redis_put(struct backend *backend, const struct row *row)
{
    struct redis *redis = (struct redis *)backend;
    struct entry *entry = entry_for(redis, row->id, false);
    entry->is_written = true;
    entry->written = *row;
    entry->written.stored = row->record.expires > redis->now;
}

/* Keys expire by themselves, and Redis has a memory limit of its own. */
static bool redis_is_full(struct backend *backend, uint32_t family)
{
    (void)backend;
    (void)family;
    return false;
}

static void redis_each_ban(struct backend *backend, row_visitor *visit, void *context)
{
    struct redis *redis = (struct redis *)backend;
    redisReply *keys =
        redis_link_ask(&redis->link, "ZREVRANGE " PREFIX "bans 0 %d", BANS_LISTED_MAX - 1);
    struct text *command = &redis->command;
    text_clear(command);
    text_printf(command, "*%zu\r\n$4\r\nMGET\r\n", keys != NULL ? keys->elements + 1 : 0);
    for (size_t i = 0; keys != NULL && i < keys->elements; i++)
        redis_argument(command, keys->element[i]->str, (size_t)keys->element[i]->len);
    redisReply *values =
        keys != NULL && keys->elements > 0 ? redis_link_send(&redis->link, command) : NULL;
    for (size_t i = 0; values != NULL && i < values->elements; i++) {
        struct row row = {0};
        decode(values->element[i], &row);
        if (row.stored && row.record.expires > redis->now)
            visit(&row, context);
    }
    freeReplyObject(values);
    freeReplyObject(keys);
}

static void add_number(struct text *command, int64_t number)
{
    struct text digits = {0};
    text_number(&digits, number);
    redis_argument(command, digits.bytes, digits.size);
    text_free(&digits);
}

static void write_swap(struct redis *redis, struct text *command)
{
    int64_t count = 0;
    for (const struct entry *entry = redis->entries; entry != NULL; entry = entry->next)
        count++;
    text_clear(command);
    text_printf(command, "*%d\r\n$7\r\nEVALSHA\r\n", (int)(6 + 4 * count));
    redis_argument(command, redis->sha, SHA_SIZE);
    add_number(command, count + 1);
    redis_argument(command, PREFIX "turn", strlen(PREFIX "turn"));
    for (const struct entry *entry = redis->entries; entry != NULL; entry = entry->next) {
        char key[KEY_SIZE + 1];
        key_of(entry->seen.id, key);
        redis_argument(command, key, KEY_SIZE);
    }
    redis_argument(command, redis->name, strlen(redis->name));
    add_number(command, redis->losses >= LOSSES_BEFORE_TURN);
    for (const struct entry *entry = redis->entries; entry != NULL; entry = entry->next) {
        if (entry->is_read)
            add_value(command, &entry->seen);
        else
            redis_argument(command, "*", 1);
        if (entry->is_written) {
            add_value(command, &entry->written);
            add_number(command, max64(entry->written.record.expires - redis->now, 0));
        } else {
            text_put(command, "$0\r\n\r\n$0\r\n\r\n");
        }
    }
}

static void forget_entries(struct redis *redis)
{
    for (const struct entry *entry = redis->entries; entry != NULL; entry = entry->next)
        redis->chains[entry->seen.id % CHAINS] = NULL;
    redis->entries = NULL;
    redis->losses = 0;
    arena_free(&redis->arena);
}

static void note_success(struct redis *redis)
{
    for (const struct entry *entry = redis->entries; entry != NULL; entry = entry->next) {
        const struct row *row = entry->is_written ? &entry->written : &entry->seen;
        cache_keep(redis->cache, row, 0);
        if (entry->is_written && row->stored && row_kind(row->id) == ROW_BAN) {
            char key[KEY_SIZE + 1];
            key_of(row->id, key);
            freeReplyObject(redis_link_ask(&redis->link, "EVAL %s 1 " PREFIX "bans %s %lld %lld",
                                           list_ban_script, key, (long long)row->record.expires,
                                           (long long)redis->now));
        }
    }
}

static void note_loss(struct redis *redis, const redisReply *reply)
{
    const redisReply *found = reply->element[REPLY_FOUND];
    struct entry *entry = redis->entries;
    for (size_t i = 0; i < found->elements && entry != NULL; i++, entry = entry->next)
        decode(found->element[i], &entry->seen);
    redis->losses++;
    backend_fail(&redis->backend, "other hosts keep changing the same records");
    if (reply->elements > REPLY_STAND_BACK)
        clock_sleep(1 + randombytes_uniform((uint32_t)min64(redis->losses, BACKOFF_MAX)));
}

static enum commit_result redis_commit(struct backend *backend)
{
    struct redis *redis = (struct redis *)backend;
    write_swap(redis, &redis->command);
    const int64_t asked = clock_boot();
    redisReply *reply = redis_link_send(&redis->link, &redis->command);
    enum commit_result result = COMMIT_AGAIN;
    if (!take_time(redis, reply, asked)) {
        /* A connection that sat idle may have been closed long ago. */
        if (redis->link_is_new || !redis->link.was_hung_up_on)
            result = COMMIT_FAILED;
        forget_entries(redis);
    } else if (reply->elements > REPLY_FOUND) {
        note_loss(redis, reply);
    } else {
        note_success(redis);
        forget_entries(redis);
        result = COMMIT_DONE;
    }
    freeReplyObject(reply);
    return result;
}

static void redis_close(struct backend *backend)
{
    struct redis *redis = (struct redis *)backend;
    redis_link_free(&redis->link);
    cache_free(redis->cache);
    arena_free(&redis->arena);
    text_free(&redis->command);
    free(redis);
}

struct backend *redis_backend(const struct redis_settings *settings,
                              const uint8_t secret[SECRET_SIZE], atomic_bool *secret_changed)
{
    static const struct backend_steps steps = {
        redis_begin, redis_get, redis_put, redis_is_full, redis_each_ban, redis_commit, redis_close,
    };
    struct redis *redis = alloc_zeroed(1, sizeof *redis);
    redis->backend.steps = &steps;
    redis_link_init(&redis->link, &redis->backend, settings);
    redis->cache = cache_new();
    uint8_t name[8];
    randombytes_buf(name, sizeof name);
    sodium_bin2hex(redis->name, sizeof redis->name, name, sizeof name);
    memcpy(redis->secret, secret, SECRET_SIZE);
    redis->secret_changed = secret_changed;
    return &redis->backend;
}
