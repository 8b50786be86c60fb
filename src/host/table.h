/* The host's one table of records: a cache of SQLite, and the changes that are on their way to it.
 */
#pragma once

#include <stddef.h>

#include "host/lock.h"
#include "host/row.h"

enum { TABLE_WORDS = 1 << 19, TABLE_CHAINS = 1 << 16, TABLE_ROWS_AT_ONCE_MAX = 1000 };

/* The positions and the format are explained in table.c. */
struct record_table {
    struct lock lock;
    _Atomic uint64_t tail;
    _Atomic uint64_t indexed;
    _Atomic uint64_t head;
    _Atomic uint64_t changed;
    _Atomic uint64_t committed;
    _Atomic int64_t pinned_words;
    _Atomic uint64_t chains[TABLE_CHAINS];
    _Atomic uint64_t ring[TABLE_WORDS];
};

/* For one that is all zeros. */
void table_start(struct record_table *table);

/* These need no lock. */

/* Fills in the row with this id. False if the table knows nothing of it. */
bool table_get(const struct record_table *table, struct row *row);
/* Whether it is certain that no row with this id was added once `indexed` had reached `since`. */
bool table_is_unchanged(const struct record_table *table, uint64_t id, uint64_t since);
bool table_has_changes(const struct record_table *table);
/* Whether uncommitted changes take so much room that there should be no more new clients. */
bool table_is_crowded(const struct record_table *table);

/* A way through the uncommitted changes. It ends between two transactions, never within one. */
struct table_walk {
    const struct record_table *table;
    uint64_t next;
    uint64_t end;
};

struct table_walk table_walk(const struct record_table *table);
bool table_next_change(struct table_walk *walk, struct row *row);

/* These need the lock. */

bool table_lock(struct record_table *table, const struct member *self, int64_t patience);
void table_unlock(struct record_table *table);
/* Adds all of the changes or, if the process dies, none. Returns where they end. */
uint64_t table_change(struct record_table *table, const struct row *rows, size_t count,
                      int64_t now);
/* Keeps a row as SQLite has it, or the fact that SQLite has none. */
void table_cache(struct record_table *table, const struct row *row, int64_t now);
/* Forgets what SQLite had, for when it may have something else now. */
void table_forget_committed(struct record_table *table);
void table_clear(struct record_table *table);
