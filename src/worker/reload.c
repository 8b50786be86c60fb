#include "worker/reload.h"

#include <stdlib.h>
#include <string.h>

#include "util/log.h"
#include "worker/last_good.h"

/* A config or a store, and how many leases are on it. */
struct refcounted {
    atomic_int users;
    struct config *config;
    struct store *store;
};

struct reloader {
    const char *path;
    pthread_mutex_t lock;
    struct lease current;

    struct config *tried; /* the last one read, if it was broken: its files are the ones to watch */
    uint64_t stamp_read;
    uint64_t stamp_seen;
    int64_t still_since;
};

static struct refcounted *count_users(struct config *config, struct store *store)
{
    struct refcounted *counted = alloc_zeroed(1, sizeof *counted);
    counted->config = config;
    counted->store = store;
    return counted;
}

static void let_go(struct refcounted *counted)
{
    if (--counted->users > 0)
        return;
    store_close(counted->store);
    config_free(counted->config);
    free(counted);
}

static struct lease lease_on(struct refcounted *config, struct refcounted *store)
{
    config->users++;
    store->users++;
    return (struct lease){{config->config, store->store}, config, store};
}

struct lease reloader_acquire(struct reloader *reloader)
{
    pthread_mutex_lock(&reloader->lock);
    const struct lease lease = lease_on(reloader->current.config, reloader->current.store);
    pthread_mutex_unlock(&reloader->lock);
    return lease;
}

void reloader_release(const struct lease *lease)
{
    let_go(lease->store);
    let_go(lease->config);
}

static void publish(struct reloader *reloader, struct refcounted *config, struct refcounted *store)
{
    const struct lease old = reloader->current;
    pthread_mutex_lock(&reloader->lock);
    reloader->current = lease_on(config, store);
    pthread_mutex_unlock(&reloader->lock);
    reloader_release(&old);
}

struct reloader *reloader_open(const char *path, struct config *config, bool is_copy)
{
    struct reloader *reloader = alloc_zeroed(1, sizeof *reloader);
    reloader->path = path;
    pthread_mutex_init(&reloader->lock, nullptr);
    struct store *store = store_open(&config->store, STORE_RESIDENT);
    reloader->current = lease_on(count_users(config, nullptr), count_users(nullptr, store));
    if (!is_copy) {
        reloader->stamp_read = config->sources.stamp;
        last_good_save(config);
    }
    return reloader;
}

void reloader_close(struct reloader *reloader)
{
    reloader_release(&reloader->current);
    config_free(reloader->tried);
    free(reloader);
}

static bool same_text(const char *a, const char *b)
{
    return a == nullptr || b == nullptr ? a == b : strcmp(a, b) == 0;
}

static bool same_store(const struct store_settings *a, const struct store_settings *b)
{
    return same_text(a->path, b->path) && same_text(a->redis.url, b->redis.url) &&
           a->timeout == b->timeout && a->max_clients == b->max_clients;
}

static void reload(struct reloader *reloader)
{
    struct config *config = config_load(reloader->path, nullptr);
    if (sources_stamp_now(&config->sources) != config->sources.stamp) {
        config_free(config);
        return;
    }
    const struct limiter *current = &reloader->current.limiter;
    reloader->stamp_read = config->sources.stamp;
    config_free(reloader->tried);
    reloader->tried = config->errors.size > 0 ? config : nullptr;
    if (reloader->tried != nullptr) {
        last_good_log_errors(current->store, config->errors.bytes);
        return;
    }
    publish(reloader, count_users(config, nullptr),
            same_store(&current->config->store, &config->store)
                ? reloader->current.store
                : count_users(nullptr, store_open(&config->store, STORE_RESIDENT)));
    last_good_save(config);
    if (log_once(current->store->host, LOG_RELOADED, reloader->stamp_read))
        log_line("reloaded %s", reloader->path);
}

static void watch_config(struct reloader *reloader)
{
    const struct config *watched =
        reloader->tried != nullptr ? reloader->tried : reloader->current.limiter.config;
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
    struct store *old = reloader->current.limiter.store;
    const struct config *config = reloader->current.limiter.config;
    struct store *store = store_is_stale(old) ? store_reopen(old, &config->store) : nullptr;
    if (store == nullptr)
        return;
    publish(reloader, reloader->current.config, count_users(nullptr, store));
    last_good_save(config);
}

const struct config *reloader_poll(struct reloader *reloader)
{
    watch_config(reloader);
    watch_store(reloader);
    return reloader->current.limiter.config;
}
