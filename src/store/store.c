#include "store/store.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "store/redis/redis.h"
#include "store/sqlite/sqlite.h"
#include "util/log.h"
#include "util/number.h"
#include "util/thread.h"

enum {
    KEEPER_INTERVAL = 250,
    KEEPER_ROUNDS_PER_SWEEP = 4,
    /* The stand-in should not take the memory that the host may be short of. */
    FALLBACK_CLIENTS_MAX = 50000,
};

static void add_tier(struct store *store, enum tier_name name, struct backend *backend,
                     int64_t timeout)
{
    struct tier *tier = &store->tiers[name];
    *tier = (struct tier){.name = name,
                          .backend = backend,
                          .shared = store->host,
                          .timeout = timeout,
                          .is_hasty = store->use == STORE_ONCE,
                          .is_quiet = store->use == STORE_COMMAND};
    tier_init(tier);
}

static void expire_some(struct txn *txn, void *context)
{
    (void)context;
    txn->is_void = txn->mode == TXN_FROM_MEMORY;
    if (txn->mode == TXN_LIVE)
        sqlite_expire_some(txn->tier->backend);
}

/* The work that no request should wait for. */
static void *keep(void *argument)
{
    struct store *store = argument;
    struct tier *sqlite = &store->tiers[TIER_SQLITE];
    for (int64_t due = 0, round = 0; !store->closing;) {
        thread_wait(&store->keeper_called, KEEPER_INTERVAL);
        if (sqlite->backend != NULL)
            sqlite_checkpoint_if_due(sqlite->backend);
        if (clock_boot() < due || store->closing)
            continue;
        due = clock_boot() + KEEPER_INTERVAL;
        for (enum tier_name name = store->first_tier; name < TIER_MEMORY; name++) {
            if (store->tiers[name].down || store->host->health[name].failing_since != 0)
                tier_probe(&store->tiers[name]);
        }
        if (++round % KEEPER_ROUNDS_PER_SWEEP == 0 && !sqlite->down)
            tier_run(sqlite, expire_some, NULL);
    }
    return NULL;
}

static void open_files(struct store *store, const struct store_settings *settings)
{
    const bool has_folder = store_paths_make_folder(settings->path);
    const int error = errno;
    store->paths = store_paths_of(&store->arena, settings->path);
    if (!has_folder || !shared_open(&store->paths, settings->timeout, &store->mapping)) {
        text_printf(&store->problem, "%s: %s",
                    has_folder ? store->paths.shared : store->paths.folder,
                    strerror(has_folder ? errno : error));
        shared_open_private(&store->mapping);
    }
    store->host = store->mapping.shared;
    if (store->problem.size == 0)
        store->registry = registry_open(&store->paths, store->host, store->use == STORE_RESIDENT,
                                        &store->problem);
    if (store->registry != NULL)
        memcpy(store->secret, registry_secret(store->registry, SECRET_CLIENTS), SECRET_SIZE);
    else
        randombytes_buf(store->secret, SECRET_SIZE);
}

static void add_sqlite(struct store *store, const struct store_settings *settings)
{
    /* Without the registry's secret, this process's ids would be nobody else's. */
    struct backend *backend = NULL;
    if (store->registry != NULL)
        backend = sqlite_backend((struct sqlite_options){
            .paths = &store->paths,
            .mapping = &store->mapping,
            .max_clients = settings->max_clients,
            .keeper = store->use == STORE_RESIDENT ? &store->keeper_called : NULL,
        });
    add_tier(store, TIER_SQLITE, backend, settings->timeout);
    store->first_tier = TIER_SQLITE;
    if (backend == NULL)
        tier_fail(&store->tiers[TIER_SQLITE], store->problem.bytes);
}

#if HAVE_HIREDIS
static void add_redis(struct store *store, const struct store_settings *settings)
{
    struct backend *backend =
        redis_backend(&settings->redis, store->secret, &store->secret_changed);
    struct tier *tier = &store->tiers[TIER_REDIS];
    add_tier(store, TIER_REDIS, backend, settings->timeout);
    store->first_tier = TIER_REDIS;
    if (!redis_adopt_secret(backend, tier_patience(tier), store->secret))
        tier_fail(tier, backend->problem);
    /* Kept, so that cookies stay good while Redis is down, and after it has lost everything. */
    if (store->registry != NULL &&
        memcmp(store->secret, registry_secret(store->registry, SECRET_CLIENTS), SECRET_SIZE) != 0)
        registry_set_secret(store->registry, SECRET_CLIENTS, store->secret);
}
#endif

static struct store *new_store(enum store_use use)
{
    if (sodium_init() < 0)
        abort();
    struct store *store = alloc_zeroed(1, sizeof *store);
    store->use = use;
    sem_init(&store->keeper_called, 0, 0);
    return store;
}

static void start_tiers(struct store *store, const struct store_settings *settings)
{
    const int64_t fallback_clients = min64(settings->max_clients, FALLBACK_CLIENTS_MAX);
    add_tier(store, TIER_MEMORY, memory_backend(fallback_clients, NULL), settings->timeout);
    add_sqlite(store, settings);
#if HAVE_HIREDIS
    if (settings->redis.url != NULL)
        add_redis(store, settings);
#endif
    if (store->use != STORE_RESIDENT)
        return;
    store->has_keeper = thread_start(&store->keeper, keep, store);
    for (enum tier_name name = store->first_tier; name < TIER_MEMORY; name++)
        store->tiers[name].has_keeper = store->has_keeper;
}

struct store *store_open(const struct store_settings *settings, enum store_use use)
{
    struct store *store = new_store(use);
    open_files(store, settings);
    start_tiers(store, settings);
    return store;
}

struct store *store_reopen(const struct store *old, const struct store_settings *settings)
{
    struct store *store = new_store(STORE_RESIDENT);
    open_files(store, settings);
    if (store->registry == NULL) {
        store->first_tier = TIERS;
        store_close(store);
        return NULL;
    }
    start_tiers(store, settings);
    if (old->registry == NULL)
        log_line("the store works again");
    return store;
}

/* Its secret is all zeros, so the same log gives the same report. */
struct store *store_open_private(int64_t max_clients, const struct moment *clock)
{
    struct store *store = new_store(STORE_COMMAND);
    shared_open_private(&store->mapping);
    store->host = store->mapping.shared;
    store->clock = clock;
    store->first_tier = TIER_MEMORY;
    add_tier(store, TIER_MEMORY, memory_backend(max_clients, clock), SECOND);
    return store;
}

void store_close(struct store *store)
{
    if (store == NULL)
        return;
    store->closing = true;
    sem_post(&store->keeper_called);
    if (store->has_keeper)
        pthread_join(store->keeper, NULL);
    for (enum tier_name name = store->first_tier; name < TIERS; name++)
        tier_close(&store->tiers[name]);
    registry_close(store->registry);
    shared_close(&store->mapping);
    text_free(&store->problem);
    arena_free(&store->arena);
    free(store);
}

bool store_is_stale(const struct store *store)
{
    return !store->has_keeper || store->secret_changed || registry_is_stale(store->registry) ||
           shared_is_stale(&store->paths, &store->mapping);
}

bool store_run(struct store *store, job_function *run, void *context)
{
    return tier_run(&store->tiers[store->first_tier], run, context);
}

enum store_result store_run_on(struct store *store, enum tier_name tier, job_function *run,
                               void *context)
{
    return tier_run(&store->tiers[tier], run, context) ? STORE_COMMITTED : STORE_FAILED;
}

bool store_amend(struct store *store, enum tier_name tier, job_function *run, void *context)
{
    return tier_run(&store->tiers[tier], run, context);
}

void store_probe(struct store *store)
{
    for (enum tier_name tier = store->first_tier; tier < TIER_MEMORY; tier++) {
        if (!store->tiers[tier].down)
            tier_probe(&store->tiers[tier]);
    }
}

int64_t store_errors(const struct store *store, enum tier_name tier)
{
    return (int64_t)store->host->health[tier].errors;
}

int64_t store_buckets(const struct store *store, uint32_t family)
{
    return bucket_counts_count(&store->host->census, family);
}

const char *store_problem(const struct store *store, enum tier_name tier, struct arena *arena)
{
    const struct health *health = &store->host->health[tier];
    if (tier < store->first_tier || (health->failing_since == 0 && !store->tiers[tier].down))
        return NULL;
    char problem[SHARED_STRING_SIZE];
    return shared_string_get(&health->problem, problem) ? arena_string(arena, problem)
                                                        : "it is failing";
}

uint64_t store_hash(const struct store *store, const char *text)
{
    uint8_t bytes[crypto_shorthash_BYTES];
    crypto_shorthash(bytes, (const uint8_t *)text, strlen(text), store->secret);
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof bytes; i++)
        hash = hash << 8 | bytes[i];
    return hash;
}

int64_t store_tick(const struct store *store)
{
    return store->clock != NULL ? store->clock->now : clock_boot();
}
