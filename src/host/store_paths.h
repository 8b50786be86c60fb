/* Where a store's files are, and whom they belong to. */
#pragma once

#include <stdbool.h>

#include "util/alloc.h"

struct store_paths {
    const char *folder;
    const char *counters; /* state.db */
    const char *log;      /* state.db-wal */
    const char *index;    /* state.db-shm */
    const char *registry; /* state-keys.db */
    const char *shared;   /* state-live1 */
    const char *stem;     /* state */
};

/* Creates nothing. The folder's symlinks are resolved if it exists. */
struct store_paths store_paths_of(struct arena *arena, const char *path);
/* Makes the folder if it is missing. False sets errno, here and below. */
bool store_paths_make_folder(const char *path);
/* Makes an empty file that the workers can write and others cannot read, unless it exists. */
bool store_paths_make_file(const struct store_paths *paths, const char *path);
