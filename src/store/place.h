/* Where a store's files are, and whom they belong to. */
#pragma once

#include <stdbool.h>

#include "util/alloc.h"

struct place {
    const char *folder;
    const char *counters; /* state.db */
    const char *log;      /* state.db-wal */
    const char *index;    /* state.db-shm */
    const char *registry; /* state-keys.db */
    const char *shared;   /* state-live1 */
    const char *stem;     /* state */
};

/* Creates nothing. The folder's symlinks are resolved if it exists. */
struct place place_of(struct arena *arena, const char *path);
/* Makes the folder if it is missing. False sets errno, here and below. */
bool place_make_folder(const char *path);
/* Makes an empty file that the workers can write and others cannot read, unless it exists. */
bool place_make_file(const struct place *place, const char *path);
