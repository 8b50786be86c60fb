/* The counters in SQLite. */
#pragma once

#include "store/backend.h"

struct sqlite_options {
    const struct store_paths *paths;
    const struct mapping *mapping;
    int64_t max_clients;
    /* Posted when a checkpoint is due. If NULL, the commit that makes it due also does it. */
    sem_t *keeper;
};

struct backend *sqlite_backend(struct sqlite_options options);
/* For the keeper's thread, outside any transaction. */
void sqlite_checkpoint_if_due(struct backend *backend);
/* Within a transaction: has it also remove some of what has expired. */
void sqlite_expire_some(struct backend *backend);
