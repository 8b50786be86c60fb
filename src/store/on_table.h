/* Runs jobs on the host's table, which loads what it lacks from SQLite. */
#pragma once

#include "store/sqlite/sqlite.h"

struct table_settings {
    struct sqlite *sqlite;
    const struct tier *tier;
    int64_t max_clients;
    uint32_t family_salt; /* keeps apart the limits of one name that two configs have */
};

/*
 * False if the job had no effect. Otherwise it counts from now on, and is in SQLite once the table
 * has been committed up to `*end`. Unless `needs_sqlite`, what cannot be loaded is taken as unused.
 */
bool on_table_run(const struct table_settings *settings, bool needs_sqlite, job_function *job,
                  void *context, uint64_t *end);
int64_t on_table_buckets(const struct table_settings *settings, uint32_t family);
