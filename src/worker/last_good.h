/* A copy of the last good config, for workers that start while the file is broken. */
#pragma once

#include "config/config.h"
#include "store/store.h"

/* A file that has been still for this long is taken to be written whole. */
enum { SETTLING_TIME = 500 };

/* Call once the store's folder exists. */
void last_good_save(const struct config *config);
/*
 * As config_load, for a worker that a web server starts. If the file is broken and there is a saved
 * copy, the result is that copy, and the file's faults are in `errors`.
 */
struct config *last_good_load(const char *path, struct text *errors);
/* Logs a broken config's faults, once a minute at most for the whole host. */
void last_good_log_errors(struct store *store, const char *errors);
