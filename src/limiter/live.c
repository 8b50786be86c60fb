#include "limiter/live.h"

#include <stdlib.h>
#include <string.h>

#include "limiter/last_good.h"
#include "util/log.h"
#include "util/number.h"

enum { REOPEN_INTERVAL = 1000, ERRORS_LOGGED_MAX = 5 };

/* A config or a store, and how many editions use it. */
struct holding {
    atomic_int users;
    struct config *config;
    struct store *store;
};

struct edition {
    struct limiter limiter;
    atomic_int users; /* requests, and `live` while it is the current one */
    struct holding *config;
    struct holding *store;
};

struct live {
    const char *path;
    pthread_mutex_t lock;
    struct edition *current;

    struct config *tried; /* the last one read, if it was broken: its files are the ones to watch */
    uint64_t stamp_read;
    uint64_t stamp_seen;
    int64_t still_since;
    int64_t next_reopen;
};

static struct holding *hold(struct config *config, struct store *store)
{
    struct holding *holding = alloc_zeroed(1, sizeof *holding);
    holding->config = config;
    holding->store = store;
    return holding;
}

static void let_go(struct holding *holding)
{
    if (--holding->users > 0)
        return;
    store_close(holding->store);
    config_free(holding->config);
    free(holding);
}

struct limiter *live_acquire(struct live *live)
{
    pthread_mutex_lock(&live->lock);
    struct edition *edition = live->current;
    edition->users++;
    pthread_mutex_unlock(&live->lock);
    return &edition->limiter;
}

static void release(struct edition *edition)
{
    if (edition == NULL || --edition->users > 0)
        return;
    let_go(edition->store);
    let_go(edition->config);
    free(edition);
}

void live_release(struct limiter *limiter)
{
    release((struct edition *)limiter);
}

static void publish(struct live *live, struct holding *config, struct holding *store)
{
    struct edition *edition = alloc_zeroed(1, sizeof *edition);
    *edition = (struct edition){{config->config, store->store}, 1, config, store};
    config->users++;
    store->users++;
    pthread_mutex_lock(&live->lock);
    struct edition *old = live->current;
    live->current = edition;
    pthread_mutex_unlock(&live->lock);
    release(old);
}

struct live *live_open(const char *path, struct config *config, bool is_copy)
{
    struct live *live = alloc_zeroed(1, sizeof *live);
    live->path = path;
    pthread_mutex_init(&live->lock, NULL);
    publish(live, hold(config, NULL), hold(NULL, store_open(&config->store, STORE_RESIDENT)));
    if (!is_copy) {
        live->stamp_read = sources_stamp_when_read(&config->sources);
        last_good_save(config);
    }
    return live;
}

void live_close(struct live *live)
{
    release(live->current);
    config_free(live->tried);
    free(live);
}

void log_config_errors(struct store *store, const char *errors)
{
    if (!shared_may_log(store->shared, hash_bytes(0, errors, strlen(errors))))
        return;
    for (int count = 0; *errors != '\0' && count < ERRORS_LOGGED_MAX; count++) {
        const size_t size = strcspn(errors, "\n");
        log_line("the last good config stays in force: %.*s", (int)size, errors);
        errors += size + (errors[size] != '\0');
    }
}

static bool same_text(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

static bool same_store(const struct store_settings *a, const struct store_settings *b)
{
    return same_text(a->path, b->path) && same_text(a->redis.url, b->redis.url) &&
           a->timeout == b->timeout && a->max_clients == b->max_clients;
}

static void reload(struct live *live)
{
    struct config *config = config_load(live->path, NULL);
    if (sources_stamp_now(&config->sources) != sources_stamp_when_read(&config->sources)) {
        config_free(config);
        return;
    }
    const struct edition *old = live->current;
    live->stamp_read = sources_stamp_when_read(&config->sources);
    config_free(live->tried);
    live->tried = config->errors.size > 0 ? config : NULL;
    if (live->tried != NULL) {
        log_config_errors(old->limiter.store, config->errors.bytes);
        return;
    }
    publish(live, hold(config, NULL),
            same_store(&old->limiter.config->store, &config->store)
                ? old->store
                : hold(NULL, store_open(&config->store, STORE_RESIDENT)));
    last_good_save(config);
    if (shared_may_log(live->current->limiter.store->shared, live->stamp_read))
        log_line("reloaded %s", live->path);
}

static void watch_config(struct live *live)
{
    const struct config *watched =
        live->tried != NULL ? live->tried : live->current->limiter.config;
    const uint64_t stamp = sources_stamp_now(&watched->sources);
    if (stamp != live->stamp_seen) {
        live->stamp_seen = stamp;
        live->still_since = clock_boot();
    } else if (stamp != live->stamp_read && clock_boot() - live->still_since >= SETTLING_TIME) {
        reload(live);
    }
}

static void watch_store(struct live *live)
{
    const struct edition *edition = live->current;
    if (clock_boot() < live->next_reopen || !store_is_stale(edition->limiter.store))
        return;
    live->next_reopen = clock_boot() + REOPEN_INTERVAL;
    struct holding *config = edition->config;
    struct store *store = store_reopen(edition->limiter.store, &config->config->store);
    if (store == NULL)
        return;
    publish(live, config, hold(NULL, store));
    last_good_save(config->config);
}

void live_poll(struct live *live)
{
    watch_config(live);
    watch_store(live);
}
