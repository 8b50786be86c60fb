/* SQLite behind the host's table: loading what the table lacks, and committing its changes. */
#pragma once

#include <semaphore.h>

#include "store/tier.h"
#include "store/txn.h"

struct sqlite_options {
    const struct store_paths *paths;
    const struct tier *tier;
    bool may_write;
    /* Posted when a checkpoint is due. If nullptr, the commit that makes it due also does it. */
    sem_t *keeper;
};

struct sqlite *sqlite_open(struct sqlite_options options);
/* For when another store takes over, while requests may still use this one. */
void sqlite_make_way(struct sqlite *sqlite);
void sqlite_close(struct sqlite *sqlite);

/* The store's time less the boot clock. */
int64_t sqlite_clock_offset(struct sqlite *sqlite);
/* These two are false if the database cannot be read. The row is then not stored. */
bool sqlite_load(struct sqlite *sqlite, struct row *row);
bool sqlite_each_ban(struct sqlite *sqlite, int64_t now, row_visitor *visit, void *context);
/* Has later commits look harder for what has expired. */
void sqlite_want_room(struct sqlite *sqlite);

/* Returns once the table has been committed up to `end`, by any process. False if it fails. */
bool sqlite_commit(struct sqlite *sqlite, uint64_t end);
/* Whether commits are worth waiting for. With no keeper, now and then it tries one to find out. */
bool sqlite_works(struct sqlite *sqlite);
/* Tries a write, and so notices that it fails, or that it works again. */
void sqlite_probe(struct sqlite *sqlite);
/* The keeper's round: probes, sweeps, syncs and checkpoints, as each is due. */
void sqlite_tend(struct sqlite *sqlite);
