/* Where a store's files are, and whom they belong to. */
#pragma once

#include <sys/types.h>

#include "util/text.h"

struct store_paths {
    const char *folder;
    const char *counters; /* state.db */
    const char *log;      /* state.db-wal */
    const char *index;    /* state.db-shm */
    const char *registry; /* state-keys.db */
    const char *shared;   /* state-live2 */
    const char *stem;     /* state */
    const char *spare;    /* stands in for `shared`, in /dev/shm */
    uid_t spare_owner;
};

/* Creates nothing. The folder's symlinks are resolved if it exists. */
struct store_paths store_paths_of(struct arena *arena, const char *path);
/* False, and a `problem`, if another machine may have the folder too. */
bool store_paths_are_local(const struct store_paths *paths, struct text *problem);
/* Makes the folder if it is missing. False sets errno, here and below. */
bool store_paths_make_folder(const char *path);
/* Makes an empty file that the workers can write and others cannot read, unless it exists. */
bool store_paths_make_file(const struct store_paths *paths, const char *path);
/* Opens `shared` or `spare` for writing, or returns -1. */
int store_paths_open(const struct store_paths *paths, const char *path, bool may_create);
