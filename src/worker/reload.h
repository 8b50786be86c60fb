/* A worker's config and store, which are replaced while requests still use the old ones. */
#pragma once

#include "limiter/limiter.h"

enum { RELOAD_POLL_INTERVAL = 250 };

struct reloader;

/* What was in force when a request began. It stays usable until it is released. */
struct lease {
    struct limiter limiter;
    struct refcounted *config;
    struct refcounted *store;
};

/* Takes over `config`. With `is_copy` it is the last good one, and the file is still to be read. */
struct reloader *reloader_open(const char *path, struct config *config, bool is_copy);
/* Call every RELOAD_POLL_INTERVAL, from one thread. Returns the config until the next call. */
const struct config *reloader_poll(struct reloader *reloader);
void reloader_close(struct reloader *reloader);
struct lease reloader_acquire(struct reloader *reloader);
void reloader_release(const struct lease *lease);
