/*
 * This process's one connection to the counters: opening it, following the files when they are
 * replaced, and setting a damaged database aside. Call all of it under the writer lock.
 */
#pragma once

#include "host/host.h"
#include "registry/database.h"

enum statement {
    SQL_BEGIN,
    SQL_COMMIT,
    SQL_GET,
    SQL_UPDATE,
    SQL_INSERT,
    SQL_SCAN,
    SQL_EXPIRE,
    SQL_BANS,
    SQL_SAVE_CLOCK,
    STATEMENTS,
};

struct connection {
    const struct store_paths *paths;
    struct host *shared;
    sqlite3 *db; /* NULL while closed */
    sqlite3_stmt *statements[STATEMENTS];
    uint32_t generation;
    int64_t watched;      /* when the files were last looked at */
    int64_t clock_offset; /* the store's time less the boot clock */
    int64_t frames;       /* in the log, as of this connection's last commit */
    char boot_id[BOOT_ID_SIZE];
};

/* Opens it, or opens it again if the files have changed. After a failure, close it. */
int connection_ready(struct connection *connection, int64_t patience);
void connection_close(struct connection *connection);
/* Closes it, and renames the database so that the next to connect makes a new one. */
bool connection_set_aside(struct connection *connection);
/* Notes how the store's time stands to the wall clock, for after a reboot. */
int connection_save_clock(struct connection *connection);
