/* What the store's two SQLite databases have in common. Results are SQLite's extended codes. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

#include "host/store_paths.h"

/* Beside SQLite's codes: the file is intact, but must be left alone. */
enum { DATABASE_TOO_NEW = -1, DATABASE_FOREIGN = -2, DATABASE_LEFT_BEHIND = -3 };

/* Whether the result is this primary code, or one that extends it. */
static inline bool database_result_is(int result, int primary)
{
    return result >= 0 && (result & 0xff) == primary;
}

struct schema {
    int32_t application_id;
    const char *(*vfs)(void); /* nullptr for SQLite's own */
    const char *pragmas;      /* for every connection */
    /* Step N brings format version N to N + 1, and an empty file has version 0. nullptr ends them.
     */
    const char *const *steps;
};

/* Creates or migrates the database as needed. Close `*db` whatever the result. */
int database_open(const struct store_paths *paths, const char *path, const struct schema *schema,
                  int64_t patience, sqlite3 **db);
/* Writes nothing, not even to the side files. It may have any version up to the newest. */
int database_open_to_read(const char *path, const struct schema *schema, int64_t patience,
                          sqlite3 **db);
/* Why the database would be left alone, or nullptr. Creates nothing. */
const char *database_check(const char *path, const struct schema *schema);
const char *database_problem(sqlite3 *db, int result);

int database_exec(sqlite3 *db, const char *sql);
/* The first column of a query's first row. */
int database_number(sqlite3 *db, const char *sql, int64_t *number);
/* Runs a prepared statement that returns no rows, and resets it. SQLITE_OK if it was done. */
int database_run(sqlite3_stmt *statement);
/* Copies one consistent state of `from` over `to`. */
int database_copy(sqlite3 *from, sqlite3 *to);
