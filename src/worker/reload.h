/* A worker's config and store, which are replaced while requests still use the old ones. */
#pragma once

#include "limiter/limiter.h"

enum { RELOAD_POLL_INTERVAL = 250 };

struct reloader;

/* Takes over `config`. With `is_copy` it is the last good one, and the file is still to be read. */
struct reloader *reloader_open(const char *path, struct config *config, bool is_copy);
/* Call every RELOAD_POLL_INTERVAL, from one thread. */
void reloader_poll(struct reloader *reloader);
void reloader_close(struct reloader *reloader);

/* What is in force now. It stays usable until it is released. */
struct limiter *reloader_acquire(struct reloader *reloader);
void reloader_release(struct limiter *limiter);

/* Logs a broken config's faults, once a minute at most for the whole host. */
void log_config_errors(struct store *store, const char *errors);
