/* A worker's config and store, which are replaced while requests still use the old ones. */
#pragma once

#include "limiter/limiter.h"

enum { LIVE_POLL_INTERVAL = 250 };

struct live;

/* Takes over `config`. With `is_copy` it is the last good one, and the file is still to be read. */
struct live *live_open(const char *path, struct config *config, bool is_copy);
/* Call every LIVE_POLL_INTERVAL, from one thread. */
void live_poll(struct live *live);
void live_close(struct live *live);

/* What is in force now. It stays usable until it is released. */
struct limiter *live_acquire(struct live *live);
void live_release(struct limiter *limiter);

/* Logs a broken config's faults, once a minute at most for the whole host. */
void log_config_errors(struct store *store, const char *errors);
