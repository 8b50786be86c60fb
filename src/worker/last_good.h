/* A copy of the last good config, for workers that start while the file is broken. */
#pragma once

#include "config/config.h"

/* A file that has been still for this long is taken to be written whole. */
enum { SETTLING_TIME = 500 };

/* Call once the store's folder exists. */
void last_good_save(const struct config *config);
/*
 * Loads the config for a worker that a web server starts. If the file is broken the result is
 * the saved copy, with the file's faults in `errors`. NULL if there is none.
 */
struct config *last_good_load(const char *path, struct text *errors);
