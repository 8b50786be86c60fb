#include "store/store.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "store/memory.h"
#include "store/redis/group.h"
#include "store/sqlite/connection.h"
#include "util/log.h"
#include "util/number.h"
#include "util/thread.h"

enum {
    KEEPER_INTERVAL = 250,
    RETRY_INTERVAL = 1000,
    /* The last resort should not take the memory that the host may be short of. */
    FALLBACK_CLIENTS_MAX = 50000,
};

/* The work that no request should wait for. */
static void *keep(void *argument)
{
    struct store *store = argument;
    while (thread_wait(&store->keeper_called, KEEPER_INTERVAL), !store->closing) {
        sqlite_tend(store->table.sqlite);
        if (HAVE_HIREDIS && store->redis != nullptr && redis_group_is_failing(store->redis))
            redis_group_probe(store->redis);
    }
    /* What store_give_back has left must not be lost to a reboot. */
    sqlite_commit(store->table.sqlite, host_table(store->host)->changed);
    return nullptr;
}

/*
 * The first config to use a store hashes clients with the store's own secret. Any other derives
 * one from that, so that no two share a bucket or a cookie.
 */
static void choose_secret(struct store *store, uint64_t config)
{
    const struct registry_state *state = host_registry(store->host);
    for (size_t i = 0; i < SECRET_SIZE; i++)
        store->secret[i] = state->secret[i];
    if (state->first_config == config || state->first_config == 0)
        return;
    const uint64_t salt = htole64(config);
    crypto_generichash(store->secret, SECRET_SIZE, (const uint8_t *)&salt, sizeof salt,
                       store->secret, SECRET_SIZE);
    store->table.family_salt = (uint32_t)config;
}

static void open_files(struct store *store, const struct store_settings *settings,
                       enum store_use use, const struct store *old)
{
    const bool is_command = use == STORE_COMMAND || use == STORE_TAKE;
    store->paths = store_paths_of(&store->arena, settings->path);
    store->host = host_open(&store->paths, settings->timeout, is_command, &store->problem);
    for (enum tier_name name = 0; name < TIER_MEMORY; name++)
        store->tiers[name] =
            (struct tier){name, store->host, settings->timeout, use == STORE_RESIDENT, is_command};
    if (old != nullptr)
        host_take_over(store->host, old->host);
    if (store->problem.size > 0)
        tier_fail(&store->tiers[TIER_SQLITE], "%s", store->problem.bytes);

    /* A draft that is only tried with `explain` must not take over the counts of an older store. */
    const uint64_t claimant = use != STORE_COMMAND ? settings->config_id : 0;
    atomic_compare_exchange_strong(&host_registry(store->host)->first_config, &(uint64_t){},
                                   claimant);
    /* What a command changed there, no worker would hear of. */
    if (!is_command || host_identity(store->host) != 0)
        store->registry = registry_open(&store->paths, store->host, use == STORE_RESIDENT, claimant,
                                        &store->problem);
    choose_secret(store, settings->config_id);
}

/* The hosts' secret is kept, so that cookies stay good while Redis is down, or has lost it. */
static void open_redis(struct store *store, const struct store_settings *settings, bool is_hasty)
{
    const int64_t name = SECRET_REDIS + (int64_t)(settings->config_id >> 2);
    registry_settle_secret(store->registry, name, store->secret);
    uint8_t kept[SECRET_SIZE];
    memcpy(kept, store->secret, SECRET_SIZE);
    store->first_tier = TIER_REDIS;
    store->redis = redis_group_open(&store->tiers[TIER_REDIS], &settings->redis, is_hasty,
                                    store->secret, &store->secret_changed);
    if (memcmp(kept, store->secret, SECRET_SIZE) != 0)
        registry_replace_secret(store->registry, name, store->secret);
}

static void open_tiers(struct store *store, const struct store_settings *settings,
                       enum store_use use)
{
    store->first_tier = TIER_SQLITE;
    store->memory = memory_open(min64(settings->max_clients, FALLBACK_CLIENTS_MAX), nullptr);
    store->table.tier = &store->tiers[TIER_SQLITE];
    store->table.max_clients = settings->max_clients;
    store->table.sqlite = sqlite_open((struct sqlite_options){
        .paths = &store->paths,
        .tier = store->table.tier,
        .may_write = store->problem.size == 0,
        .keeper = use == STORE_RESIDENT ? &store->keeper_called : nullptr,
    });
    if (HAVE_HIREDIS && settings->redis.url != nullptr)
        open_redis(store, settings, use == STORE_ONCE);
    store->has_keeper = use == STORE_RESIDENT && thread_start(&store->keeper, keep, store);
}

static struct store *new_store(void)
{
    if (sodium_init() < 0)
        abort();
    struct store *store = alloc_zeroed(1, sizeof *store);
    sem_init(&store->keeper_called, 0, 0);
    return store;
}

struct store *store_open(const struct store_settings *settings, enum store_use use)
{
    struct store *store = new_store();
    open_files(store, settings, use, nullptr);
    open_tiers(store, settings, use);
    return store;
}

static bool is_better(const struct store *store, const struct store *old)
{
    if ((store->registry == nullptr) != (old->registry == nullptr))
        return old->registry == nullptr;
    return store->problem.size == 0 || host_identity(store->host) != host_identity(old->host);
}

struct store *store_reopen(const struct store *old, const struct store_settings *settings)
{
    struct store *store = new_store();
    open_files(store, settings, STORE_RESIDENT, old);
    if (!is_better(store, old)) {
        store_close(store);
        return nullptr;
    }
    sqlite_make_way(old->table.sqlite);
    open_tiers(store, settings, STORE_RESIDENT);
    if (old->problem.size > 0 && store->problem.size == 0 &&
        log_once(store->host, LOG_STORE_WORKS, TIER_SQLITE))
        log_line("the store works again");
    return store;
}

/* Its secret is all zeros, so the same log gives the same report. */
struct store *store_open_private(int64_t max_clients, const struct moment *clock)
{
    struct store *store = new_store();
    store->host = host_open_private();
    store->clock = clock;
    store->first_tier = TIER_MEMORY;
    store->memory = memory_open(max_clients, clock);
    return store;
}

bool store_check(const struct store_paths *paths, struct text *problem)
{
    const char *of_counters = connection_check(paths);
    const char *of_registry = registry_check(paths);
    if (of_counters == nullptr && of_registry == nullptr)
        return host_can_share(paths, problem);
    text_printf(problem, "%s is %s; give this config a store of its own",
                of_counters ? paths->counters : paths->registry,
                of_counters ? of_counters : of_registry);
    return false;
}

void store_close(struct store *store)
{
    if (store == nullptr)
        return;
    store->closing = true;
    sem_post(&store->keeper_called);
    if (store->has_keeper)
        pthread_join(store->keeper, nullptr);
    if (HAVE_HIREDIS && store->redis != nullptr)
        redis_group_close(store->redis);
    sqlite_close(store->table.sqlite);
    memory_close(store->memory);
    registry_close(store->registry);
    host_close(store->host);
    text_free(&store->problem);
    arena_free(&store->arena);
    free(store);
}

bool store_is_stale(struct store *store)
{
    if (store->secret_changed || registry_is_stale(store->registry) || host_is_stale(store->host))
        return true;
    if ((store->has_keeper && store->problem.size == 0) || clock_boot() < store->next_retry)
        return false;
    store->next_retry = clock_boot() + RETRY_INTERVAL;
    return true;
}

static enum store_result run_on_sqlite(struct store *store, job_function *job, void *context)
{
    uint64_t end = 0;
    if (!sqlite_works(store->table.sqlite) ||
        !on_table_run(&store->table, true, job, context, &end))
        return STORE_FAILED;
    return sqlite_commit(store->table.sqlite, end) ? STORE_COMMITTED : STORE_UNCOMMITTED;
}

static bool run_uncommitted(struct store *store, job_function *job, void *context)
{
    return store->table.sqlite != nullptr &&
           on_table_run(&store->table, false, job, context, &(uint64_t){});
}

enum store_result store_run_on(struct store *store, enum tier_name tier, job_function *job,
                               void *context)
{
    enum store_result result = STORE_COMMITTED;
    if (tier == TIER_SQLITE)
        result = run_on_sqlite(store, job, context);
    else if (HAVE_HIREDIS && tier == TIER_REDIS)
        result = redis_group_run(store->redis, job, context) ? STORE_COMMITTED : STORE_FAILED;
    else if (!run_uncommitted(store, job, context))
        memory_run(store->memory, job, context);
    if (result != STORE_COMMITTED)
        tier_count_error(&store->tiers[tier], tier == TIER_SQLITE ? store->problem.bytes : nullptr);
    return result;
}

/* SQLite's records are the table's, so they can still be amended after it has failed. */
bool store_amend(struct store *store, enum tier_name tier, job_function *job, void *context)
{
    return store_run_on(store, tier, job, context) != STORE_FAILED ||
           (tier == TIER_SQLITE && run_uncommitted(store, job, context));
}

bool store_give_back(struct store *store, enum tier_name tier, job_function *job, void *context)
{
    return tier == TIER_SQLITE && store->has_keeper ? run_uncommitted(store, job, context)
                                                    : store_amend(store, tier, job, context);
}

bool store_run(struct store *store, job_function *job, void *context)
{
    return store_amend(store, store->first_tier, job, context);
}

void store_probe(struct store *store)
{
    if (HAVE_HIREDIS && store->redis != nullptr)
        redis_group_probe(store->redis);
    sqlite_probe(store->table.sqlite);
}

int64_t store_errors(const struct store *store, enum tier_name tier)
{
    return (int64_t)host_health(store->host, tier)->errors;
}

int64_t store_buckets(const struct store *store, uint32_t family)
{
    return store->table.sqlite != nullptr ? on_table_buckets(&store->table, family) : 0;
}

const char *store_problem(const struct store *store, enum tier_name tier, struct arena *arena)
{
    const struct health *health = host_health(store->host, tier);
    if (tier == TIER_SQLITE && store->problem.size > 0)
        return store->problem.bytes;
    if (tier < store->first_tier || health->failing_since == 0)
        return nullptr;
    char problem[SHARED_STRING_SIZE];
    return shared_string_get(&health->problem, problem) ? arena_string(arena, problem)
                                                        : "it is failing";
}

uint64_t store_hash(const struct store *store, const char *text)
{
    uint64_t hash = 0;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)text, strlen(text), store->secret);
    return be64toh(hash);
}

int64_t store_tick(const struct store *store)
{
    return store->clock != nullptr ? store->clock->now : clock_boot();
}
