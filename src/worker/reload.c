#include "worker/reload.h"

#include <stdlib.h>
#include <string.h>

#include "util/log.h"
#include "util/number.h"
#include "worker/last_good.h"

enum { ERRORS_LOGGED_MAX = 5 };

/* A config or a store, and how many editions use it. */
struct holding {
    atomic_int users;
    struct config *config;
    struct store *store;
};

struct edition {
    struct limiter limiter;
    atomic_int users; /* requests, and `reloader` while it is the current one */
    struct holding *config;
    struct holding *store;
};

struct reloader {
    const char *path;
    pthread_mutex_t lock;
    struct edition *current;

    struct config *tried; /* the last one read, if it was broken: its files are the ones to watch */
    uint64_t stamp_read;
    uint64_t stamp_seen;
    int64_t still_since;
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

struct limiter *reloader_acquire(struct reloader *reloader)
{
    pthread_mutex_lock(&reloader->lock);
    struct edition *edition = reloader->current;
    edition->users++;
    pthread_mutex_unlock(&reloader->lock);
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

void reloader_release(struct limiter *limiter)
{
    release((struct edition *)limiter);
}

static void publish(struct reloader *reloader, struct holding *config, struct holding *store)
{
    struct edition *edition = alloc_zeroed(1, sizeof *edition);
    *edition = (struct edition){{config->config, store->store}, 1, config, store};
    config->users++;
    store->users++;
    pthread_mutex_lock(&reloader->lock);
    struct edition *old = reloader->current;
    reloader->current = edition;
    pthread_mutex_unlock(&reloader->lock);
    release(old);
}

struct reloader *reloader_open(const char *path, struct config *config, bool is_copy)
{
    struct reloader *reloader = alloc_zeroed(1, sizeof *reloader);
    reloader->path = path;
    pthread_mutex_init(&reloader->lock, NULL);
    publish(reloader, hold(config, NULL), hold(NULL, store_open(&config->store, STORE_RESIDENT)));
    if (!is_copy) {
        reloader->stamp_read = sources_stamp_when_read(&config->sources);
        last_good_save(config);
    }
    return reloader;
}

void reloader_close(struct reloader *reloader)
{
    release(reloader->current);
    config_free(reloader->tried);
    free(reloader);
}

void log_config_errors(struct store *store, const char *errors)
{
    if (!log_once(store->host, LOG_CONFIG_ERRORS, hash_bytes(0, errors, strlen(errors))))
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

static void reload(struct reloader *reloader)
{
    struct config *config = config_load(reloader->path, NULL);
    if (sources_stamp_now(&config->sources) != sources_stamp_when_read(&config->sources)) {
        config_free(config);
        return;
    }
    const struct edition *old = reloader->current;
    reloader->stamp_read = sources_stamp_when_read(&config->sources);
    config_free(reloader->tried);
    reloader->tried = config->errors.size > 0 ? config : NULL;
    if (reloader->tried != NULL) {
        log_config_errors(old->limiter.store, config->errors.bytes);
        return;
    }
    publish(reloader, hold(config, NULL),
            same_store(&old->limiter.config->store, &config->store)
                ? old->store
                : hold(NULL, store_open(&config->store, STORE_RESIDENT)));
    last_good_save(config);
    if (log_once(reloader->current->limiter.store->host, LOG_RELOADED, reloader->stamp_read))
        log_line("reloaded %s", reloader->path);
}

static void watch_config(struct reloader *reloader)
{
    const struct config *watched =
        reloader->tried != NULL ? reloader->tried : reloader->current->limiter.config;
    const uint64_t stamp = sources_stamp_now(&watched->sources);
    if (stamp != reloader->stamp_seen) {
        reloader->stamp_seen = stamp;
        reloader->still_since = clock_boot();
    } else if (stamp != reloader->stamp_read &&
               clock_boot() - reloader->still_since >= SETTLING_TIME) {
        reload(reloader);
    }
}

static void watch_store(struct reloader *reloader)
{
    const struct edition *edition = reloader->current;
    if (!store_is_stale(edition->limiter.store))
        return;
    struct holding *config = edition->config;
    struct store *store = store_reopen(edition->limiter.store, &config->config->store);
    if (store == NULL)
        return;
    publish(reloader, config, hold(NULL, store));
    last_good_save(config->config);
}

void reloader_poll(struct reloader *reloader)
{
    watch_config(reloader);
    watch_store(reloader);
}
