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
 *     fcgilimit:done:WHO the number of that process's last commit, in case the reply is lost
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

/*
 * KEYS: the turn, the records, then the last commit. ARGV: who, whether to take the turn, three for
 * each record, then this commit's number.
 */
static const char swap_script[] =
    "local time, found = redis.call('TIME'), {}\n"
    "local stale, writes = false, false\n"
    "if redis.call('GET', KEYS[#KEYS]) == ARGV[#ARGV] then return time end\n"
    "for i = 2, #KEYS - 1 do\n"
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
    "if writes then redis.call('SET', KEYS[#KEYS], ARGV[#ARGV], 'EX', 120) end\n"
    "for i = 2, #KEYS - 1 do\n"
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
struct touched {
    struct touched *next;
    struct touched *next_in_chain;
    struct row seen;
    struct row written;
    bool is_read;
    bool is_written;
};

struct redis {
    struct txn txn;
    struct redis_link link;
    struct record_table *seen; /* the records as this process last saw them */
    int64_t clock_offset;      /* Redis's time less the boot clock */
    char sha[SHA_SIZE + 1];
    char name[sizeof PREFIX "done:" + 16]; /* of this process, and of its key */
    uint8_t secret[SECRET_SIZE];
    atomic_bool *secret_changed;
    int64_t secret_checked;

    int64_t commits;
    int losses;
    bool link_is_new;
    struct arena arena;
    struct touched *entries;
    struct touched *chains[CHAINS];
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
    if (reply == nullptr)
        return false;
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements < 2 ||
        !reply->element[REPLY_SECONDS]->str || !reply->element[REPLY_MICROSECONDS]->str) {
        redis_link_close(&redis->link);
        return redis_link_fail(&redis->link, "its reply is not that of Redis");
    }
    const int64_t time = strtoll(reply->element[REPLY_SECONDS]->str, nullptr, 10) * SECOND +
                         strtoll(reply->element[REPLY_MICROSECONDS]->str, nullptr, 10) / 1000;
    redis->clock_offset = min64(max64(redis->clock_offset, time - clock_boot()), time - asked);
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
        has_one = redis_link_fail(&redis->link, PREFIX "secret is not ours; delete it");
    if (has_one)
        memcpy(agreed, reply->element[2]->str, SECRET_SIZE);
    freeReplyObject(reply);
    return has_one;
}

static bool make_ready(struct redis *redis, int64_t patience, uint8_t agreed[SECRET_SIZE])
{
    memcpy(agreed, redis->secret, SECRET_SIZE);
    redis->link_is_new = redis->link.context == nullptr;
    if (!redis->link_is_new) {
        redis_link_set_patience(&redis->link, patience);
        if (clock_boot() - redis->secret_checked < SECRET_INTERVAL ||
            agree_on_secret(redis, agreed))
            return true;
        return redis->link.was_hung_up_on && redis->link.context == nullptr &&
               make_ready(redis, patience, agreed);
    }
    if (!redis_link_open(&redis->link, patience))
        return false;
    redisReply *sha = redis_link_ask(&redis->link, "SCRIPT LOAD %s", swap_script);
    if (sha != nullptr && sha->len == SHA_SIZE)
        memcpy(redis->sha, sha->str, SHA_SIZE);
    freeReplyObject(sha);
    if (agree_on_secret(redis, agreed))
        return true;
    redis_link_close(&redis->link);
    return false;
}

bool redis_adopt_secret(struct redis *redis, int64_t patience, uint8_t secret[SECRET_SIZE])
{
    const bool agreed = make_ready(redis, patience, secret);
    memcpy(redis->secret, secret, SECRET_SIZE);
    return agreed;
}

struct txn *redis_begin(struct redis *redis, int64_t patience)
{
    uint8_t agreed[SECRET_SIZE];
    if (!make_ready(redis, patience, agreed))
        return nullptr;
    if (memcmp(agreed, redis->secret, SECRET_SIZE) != 0)
        *redis->secret_changed = true;
    redis->txn.at.now = redis->txn.at.wall = clock_boot() + redis->clock_offset;
    for (struct touched *entry = redis->entries; entry != nullptr; entry = entry->next)
        entry->is_read = entry->is_written = false;
    return &redis->txn;
}

static void fetch(struct redis *redis, const char *key, struct row *row)
{
    redisReply *value = redis_link_ask(&redis->link, "GET %s", key);
    row->stored = false;
    if (value != nullptr)
        decode(value, row);
    freeReplyObject(value);
}

static struct touched *entry_for(struct redis *redis, uint64_t id, bool to_read)
{
    struct touched **chain = &redis->chains[id % CHAINS];
    for (struct touched *entry = *chain; entry != nullptr; entry = entry->next_in_chain) {
        if (entry->seen.id == id)
            return entry;
    }
    struct touched *entry = arena_alloc(&redis->arena, sizeof *entry);
    entry->next = redis->entries;
    entry->next_in_chain = *chain;
    entry->seen.id = id;
    redis->entries = *chain = entry;
    if (table_get(redis->seen, &entry->seen)) {
        entry->seen.stored = entry->seen.stored && entry->seen.record.expires > redis->txn.at.now;
    } else if (to_read &&
               row_kind(id) == ROW_SEGMENT) { /* guessing would mislead the log's search */
        char key[KEY_SIZE + 1];
        key_of(id, key);
        fetch(redis, key, &entry->seen);
    }
    return entry;
}

static void redis_get(struct txn *txn, struct row *row)
{
    struct touched *entry = entry_for((struct redis *)txn, row->id, true);
    const struct row *current = entry->is_written ? &entry->written : &entry->seen;
    entry->is_read = entry->is_read || !entry->is_written;
    row->stored = current->stored;
    row->record = current->record;
}

static void redis_put(struct txn *txn, const struct row *row)
{
    struct redis *redis = (struct redis *)txn;
    struct touched *entry = entry_for(redis, row->id, false);
    entry->is_written = true;
    entry->written = *row;
    entry->written.stored = row->record.expires > redis->txn.at.now;
}

/* Keys expire by themselves, and Redis has a memory limit of its own. */
static bool redis_is_full(struct txn *, uint32_t)
{
    return false;
}

static void redis_each_ban(struct txn *txn, row_visitor *visit, void *context)
{
    struct redis *redis = (struct redis *)txn;
    redisReply *keys =
        redis_link_ask(&redis->link, "ZREVRANGE " PREFIX "bans 0 %d", BANS_LISTED_MAX - 1);
    struct text *command = &redis->command;
    text_clear(command);
    text_printf(command, "*%zu\r\n$4\r\nMGET\r\n", keys != nullptr ? keys->elements + 1 : 0);
    for (size_t i = 0; keys != nullptr && i < keys->elements; i++)
        redis_argument(command, keys->element[i]->str, keys->element[i]->len);
    redisReply *values =
        keys != nullptr && keys->elements > 0 ? redis_link_send(&redis->link, command) : nullptr;
    for (size_t i = 0; values != nullptr && i < values->elements; i++) {
        struct row row = {};
        decode(values->element[i], &row);
        if (row.stored && row.record.expires > redis->txn.at.now)
            visit(&row, context);
    }
    freeReplyObject(values);
    freeReplyObject(keys);
}

static void add_number(struct text *command, int64_t number)
{
    struct text digits = {};
    text_number(&digits, number);
    redis_argument(command, digits.bytes, digits.size);
    text_free(&digits);
}

static void write_swap(struct redis *redis, struct text *command)
{
    int64_t count = 0;
    for (const struct touched *entry = redis->entries; entry != nullptr; entry = entry->next)
        count++;
    text_clear(command);
    text_printf(command, "*%d\r\n$7\r\nEVALSHA\r\n", (int)(8 + 4 * count));
    redis_argument(command, redis->sha, SHA_SIZE);
    add_number(command, count + 2);
    redis_argument(command, PREFIX "turn", strlen(PREFIX "turn"));
    for (const struct touched *entry = redis->entries; entry != nullptr; entry = entry->next) {
        char key[KEY_SIZE + 1];
        key_of(entry->seen.id, key);
        redis_argument(command, key, KEY_SIZE);
    }
    redis_argument(command, redis->name, strlen(redis->name));
    redis_argument(command, redis->name, strlen(redis->name));
    add_number(command, redis->losses >= LOSSES_BEFORE_TURN);
    for (const struct touched *entry = redis->entries; entry != nullptr; entry = entry->next) {
        if (entry->is_read)
            add_value(command, &entry->seen);
        else
            redis_argument(command, "*", 1);
        if (entry->is_written) {
            add_value(command, &entry->written);
            add_number(command, max64(entry->written.record.expires - redis->txn.at.now, 0));
        } else {
            text_put(command, "$0\r\n\r\n$0\r\n\r\n");
        }
    }
    add_number(command, ++redis->commits);
}

static void forget_entries(struct redis *redis)
{
    for (const struct touched *entry = redis->entries; entry != nullptr; entry = entry->next)
        redis->chains[entry->seen.id % CHAINS] = nullptr;
    redis->entries = nullptr;
    redis->losses = 0;
    arena_free(&redis->arena);
}

static enum commit_result note_success(struct redis *redis)
{
    enum commit_result result = COMMIT_READ;
    for (const struct touched *entry = redis->entries; entry != nullptr; entry = entry->next) {
        const struct row *row = entry->is_written ? &entry->written : &entry->seen;
        table_cache(redis->seen, row, 0);
        result = entry->is_written ? COMMIT_WROTE : result;
        if (entry->is_written && row->stored && row_kind(row->id) == ROW_BAN) {
            char key[KEY_SIZE + 1];
            key_of(row->id, key);
            freeReplyObject(redis_link_ask(&redis->link, "EVAL %s 1 " PREFIX "bans %s %lld %lld",
                                           list_ban_script, key, (long long)row->record.expires,
                                           (long long)redis->txn.at.now));
        }
    }
    return result;
}

static void note_loss(struct redis *redis, const redisReply *reply)
{
    const redisReply *found = reply->element[REPLY_FOUND];
    struct touched *entry = redis->entries;
    for (size_t i = 0; i < found->elements && entry != nullptr; i++, entry = entry->next)
        decode(found->element[i], &entry->seen);
    redis->losses++;
    redis_link_fail(&redis->link, "other hosts keep changing the same records");
    if (reply->elements > REPLY_STAND_BACK)
        clock_sleep(1 + randombytes_uniform((uint32_t)min64(redis->losses, BACKOFF_MAX)));
}

/*
 * A connection that sat idle may have been closed long ago, or Redis may have run the script just
 * before. The very same command is sent again, and the script knows if it has run it.
 */
static redisReply *send_swap(struct redis *redis)
{
    redisReply *reply = redis_link_send(&redis->link, &redis->command);
    uint8_t agreed[SECRET_SIZE];
    if (reply == nullptr && redis->link.was_hung_up_on &&
        make_ready(redis, redis->link.patience, agreed))
        reply = redis_link_send(&redis->link, &redis->command);
    return reply;
}

enum commit_result redis_commit(struct redis *redis)
{
    /* A read on the way has failed, so the job went by a record that it never saw. */
    if (redis->link.context == nullptr) {
        forget_entries(redis);
        return redis->link.was_hung_up_on && !redis->link_is_new ? COMMIT_AGAIN : COMMIT_FAILED;
    }
    write_swap(redis, &redis->command);
    const int64_t asked = clock_boot();
    redisReply *reply = send_swap(redis);
    enum commit_result result = COMMIT_FAILED;
    if (take_time(redis, reply, asked))
        result = reply->elements > REPLY_FOUND ? COMMIT_AGAIN : note_success(redis);
    if (result == COMMIT_AGAIN)
        note_loss(redis, reply);
    else
        forget_entries(redis);
    freeReplyObject(reply);
    return result;
}

const char *redis_problem(const struct redis *redis)
{
    return redis->link.problem;
}

void redis_close(struct redis *redis)
{
    redis_link_free(&redis->link);
    free(redis->seen);
    arena_free(&redis->arena);
    text_free(&redis->command);
    free(redis);
}

struct redis *redis_open(const struct redis_settings *settings, const uint8_t secret[SECRET_SIZE],
                         atomic_bool *secret_changed)
{
    static const struct txn_steps steps = {redis_get, redis_put, redis_is_full, redis_each_ban};
    struct redis *redis = alloc_zeroed(1, sizeof *redis);
    redis->txn.steps = &steps;
    redis_link_init(&redis->link, settings);
    redis->seen = alloc_zeroed(1, sizeof *redis->seen);
    table_start(redis->seen);
    uint8_t name[8];
    randombytes_buf(name, sizeof name);
    sodium_bin2hex(stpcpy(redis->name, PREFIX "done:"), 17, name, sizeof name);
    memcpy(redis->secret, secret, SECRET_SIZE);
    redis->secret_changed = secret_changed;
    return redis;
}
