/*
 * This process's one connection to the counters: opening it, following the files when they are
 * replaced, and setting a damaged database aside. Results are SQLite's codes.
 */
#pragma once

#include "host/host.h"
#include "registry/database.h"

enum statement {
    SQL_GET,
    SQL_BANS,
    SQL_BEGIN_READING,
    SQL_COMMIT,
    SQL_BEGIN, /* from here on, only a connection that may write has them */
    SQL_PUT,
    SQL_SCAN,
    SQL_EXPIRE,
    SQL_SAVE_CLOCK,
    STATEMENTS,
};

/* Of SQL_GET and SQL_BANS. */
enum column { COLUMN_ID, COLUMN_EXPIRES, COLUMN_FAMILY, COLUMN_RECORD };

struct counters {
    const struct store_paths *paths;
    struct host *host;
    struct database_state *state;
    sqlite3 *db; /* nullptr while closed */
    sqlite3_stmt *statements[STATEMENTS];
    uint32_t generation;
    int64_t watched;              /* when the files were last looked at */
    int64_t frames;               /* in the log, as of this connection's last commit */
    _Atomic int64_t clock_offset; /* the store's time less the boot clock; 0 until it is known */
    char boot_id[BOOT_ID_SIZE];
};

/* Whether it is open, on the files that the other processes use. */
bool connection_is_current(const struct counters *connection);
bool connection_may_write(const struct counters *connection);
/* Changes no file, so it needs no lock, and works on a disk that is full or read-only. */
int connection_open_to_read(struct counters *connection);
void connection_close(struct counters *connection);

/* Proposes a clock offset, and returns the host's. The table's records go by it, so it stands. */
int64_t connection_agree_on_clock(struct counters *connection, int64_t offset);
/* As database_check. */
const char *connection_check(const struct store_paths *paths);

/* These need the writer lock. */

/* Opens it for writing, or again if the files have changed. After a failure, close it. */
int connection_ready(struct counters *connection, int64_t patience);
/* Closes it, and renames the database so that the next to connect makes a new one. */
bool connection_set_aside(struct counters *connection);
/* Notes how the store's time stands to the wall clock, for after a reboot. */
int connection_save_clock(struct counters *connection);
