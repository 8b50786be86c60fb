/*
 * One table, `records`, keyed by id. There is no index on `expires`, which would double what a
 * decision writes: a sweep goes round the table instead, a step at a time, paid for by writes.
 *
 * Every write and every checkpoint, from any process, runs under the writer lock. It is fair,
 * which SQLite's sleeping busy handler is not. And before 3.51.3, SQLite can corrupt a database
 * when one connection's commit restarts the log just as another begins a checkpoint. The lock
 * also keeps this process's threads apart, so the connection needs no mutex of its own.
 */
#include "store/sqlite/sqlite.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "store/sqlite/connection.h"
#include "util/number.h"

enum {
    /* Fewer mean more syncs; more mean a longer stall and a longer recovery. */
    CHECKPOINT_FRAMES = 8000,
    /* A process that finds nobody else connected reads the whole log, as plain CGI does. */
    CHECKPOINT_FRAMES_ALONE = 100,
    /* An outside reader keeps the log from being reused. Past this, fail before the disk does. */
    LOG_FRAMES_MAX = 500000,
    SWEEP_STEP = 256,
    /* Rows looked at for each one added: about a quarter of them have then expired. */
    SWEEP_PER_INSERT = 4,
    SWEEP_PER_COMMIT_MAX = 32 * SWEEP_STEP,
    IDLE_SWEEP = 2 * SWEEP_STEP,
    KEEPER_PATIENCE = 100,
    CLOCK_SAVE_INTERVAL = 10000,
};

struct sqlite {
    struct backend backend;
    struct sqlite_options options;
    struct connection connection;
    int64_t now;
    int result; /* the transaction's first failure */
    bool wrote;
    atomic_bool checkpoint_wanted;
    struct arena scratch;
    /* What this transaction did to the census, to undo if it fails. */
    struct {
        struct census_change {
            uint32_t family;
            int32_t change;
        } * items;
        size_t count;
    } changes;
};

static void note(struct sqlite *sqlite, int result)
{
    if (sqlite->result == SQLITE_OK)
        sqlite->result = result;
}

static void change_census(struct sqlite *sqlite, uint32_t family, int32_t change)
{
    bucket_counts_add(&sqlite->connection.shared->census, family, change);
    *ARENA_APPEND(&sqlite->scratch, &sqlite->changes) = (struct census_change){family, change};
}

/* Says why it failed, and closes the connection. True if a new database is worth a try. */
static bool recover(struct sqlite *sqlite, int result)
{
    struct connection *connection = &sqlite->connection;
    backend_fail(&sqlite->backend, "%s: %s", connection->paths->counters,
                 database_problem(connection->db, result));
    if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
        return connection_set_aside(connection);
    connection_close(connection);
    return false;
}

static void checkpoint(struct sqlite *sqlite, int mode)
{
    struct connection *connection = &sqlite->connection;
    int frames = 0;
    int copied = 0;
    sqlite3_busy_timeout(connection->db, 0);
    sqlite3_wal_checkpoint_v2(connection->db, NULL, mode, &frames, &copied);
    /* What a reader holds back is tried again a good while later, not at every commit. */
    connection->frames = connection->shared->counters.checkpoint_due = copied < frames ? frames : 0;
}

static int start(struct sqlite *sqlite, int64_t patience)
{
    struct connection *connection = &sqlite->connection;
    const int result = connection_ready(connection, patience);
    if (result != SQLITE_OK)
        return result;
    if (connection->frames > LOG_FRAMES_MAX) {
        checkpoint(sqlite, SQLITE_CHECKPOINT_TRUNCATE);
        if (connection->frames > LOG_FRAMES_MAX)
            return SQLITE_BUSY;
    }
    sqlite3_busy_timeout(connection->db, (int)patience);
    return database_run(connection->statements[SQL_BEGIN]);
}

static bool sqlite_begin(struct backend *backend, int64_t patience, struct moment *at)
{
    struct sqlite *sqlite = (struct sqlite *)backend;
    struct fair_lock *writer = &sqlite->connection.shared->writer;
    if (!fair_lock(writer, patience))
        return backend_fail(backend, "%s: the process that is writing to it does not finish",
                            sqlite->connection.paths->counters);
    int result = start(sqlite, patience);
    if (result != SQLITE_OK && recover(sqlite, result) &&
        (result = start(sqlite, patience)) != SQLITE_OK)
        recover(sqlite, result);
    if (result != SQLITE_OK) {
        fair_unlock(writer);
        return false;
    }
    backend->clock_offset = sqlite->connection.clock_offset;
    *at = backend_moment(backend);
    sqlite->now = at->now;
    sqlite->result = SQLITE_OK;
    sqlite->wrote = false;
    return true;
}

static void read_record(sqlite3_stmt *query, struct record *record)
{
    const void *state = sqlite3_column_blob(query, 1);
    record->expires = sqlite3_column_int64(query, 0);
    record->size = (uint16_t)min64(sqlite3_column_bytes(query, 1), RECORD_MAX);
    if (record->size > 0)
        memcpy(record->bytes, state, record->size);
}

static void sqlite_get(struct backend *backend, struct row *row)
{
    struct sqlite *sqlite = (struct sqlite *)backend;
    sqlite3_stmt *get = sqlite->connection.statements[SQL_GET];
    sqlite3_bind_int64(get, 1, (int64_t)row->id);
    row->stored = sqlite3_step(get) == SQLITE_ROW;
    if (row->stored)
        read_record(get, &row->record);
    note(sqlite, sqlite3_reset(get));
}

static void sqlite_put(struct backend *backend, const struct row *row)
{
    struct sqlite *sqlite = (struct sqlite *)backend;
    /* SQLite may have rolled back by itself, and this would then be a commit of its own. */
    if (sqlite->result != SQLITE_OK)
        return;
    struct host *shared = sqlite->connection.shared;
    shared->stamps[row->id % STAMPS]++;
    sqlite3_stmt *put = sqlite->connection.statements[row->stored ? SQL_UPDATE : SQL_INSERT];
    sqlite3_bind_int64(put, 1, (int64_t)row->id);
    sqlite3_bind_int64(put, 2, row->record.expires);
    sqlite3_bind_blob(put, 3, row->record.bytes, row->record.size, SQLITE_STATIC);
    if (!row->stored) {
        sqlite3_bind_int64(put, 4, row->family);
        change_census(sqlite, row->family, 1);
        shared->counters.sweep_credit += SWEEP_PER_INSERT;
    }
    note(sqlite, database_run(put));
    sqlite->wrote = true;
}

static bool sqlite_is_full(struct backend *backend, uint32_t family)
{
    struct sqlite *sqlite = (struct sqlite *)backend;
    struct host *shared = sqlite->connection.shared;
    const bool full = bucket_counts_count(&shared->census, family) >= sqlite->options.max_clients;
    if (full)
        shared->counters.sweep_credit += SWEEP_PER_INSERT;
    return full;
}

static void sqlite_each_ban(struct backend *backend, row_visitor *visit, void *context)
{
    struct sqlite *sqlite = (struct sqlite *)backend;
    sqlite3_stmt *bans = sqlite->connection.statements[SQL_BANS];
    sqlite3_bind_int64(bans, 1, (int64_t)row_id(ROW_BAN, 0));
    sqlite3_bind_int64(bans, 2, (int64_t)row_id(ROW_BAN, UINT64_MAX));
    sqlite3_bind_int64(bans, 3, sqlite->now);
    struct row row = {0};
    for (int count = 0; count < BANS_LISTED_MAX && sqlite3_step(bans) == SQLITE_ROW; count++) {
        read_record(bans, &row.record);
        visit(&row, context);
    }
    note(sqlite, sqlite3_reset(bans));
}

static void sweep_step(struct sqlite *sqlite)
{
    struct counters_state *state = &sqlite->connection.shared->counters;
    sqlite3_stmt *scan = sqlite->connection.statements[SQL_SCAN];
    const int64_t first = state->sweep_from;
    int64_t last = first;
    int seen = 0;
    bool any = false;
    sqlite3_bind_int64(scan, 1, first);
    for (; seen < SWEEP_STEP && sqlite3_step(scan) == SQLITE_ROW; seen++) {
        last = sqlite3_column_int64(scan, 0);
        if (sqlite3_column_int64(scan, 1) <= sqlite->now) {
            change_census(sqlite, (uint32_t)sqlite3_column_int64(scan, 2), -1);
            any = true;
        }
    }
    note(sqlite, sqlite3_reset(scan));
    state->sweep_from = seen == SWEEP_STEP && last < INT64_MAX ? last + 1 : 0;
    if (!any || sqlite->result != SQLITE_OK)
        return;
    sqlite3_stmt *expire = sqlite->connection.statements[SQL_EXPIRE];
    sqlite3_bind_int64(expire, 1, first);
    sqlite3_bind_int64(expire, 2, last);
    sqlite3_bind_int64(expire, 3, sqlite->now);
    note(sqlite, database_run(expire));
    sqlite->wrote = true;
}

static void do_chores(struct sqlite *sqlite)
{
    struct counters_state *state = &sqlite->connection.shared->counters;
    state->sweep_credit = min64(state->sweep_credit, SWEEP_PER_COMMIT_MAX);
    for (; state->sweep_credit >= SWEEP_STEP; state->sweep_credit -= SWEEP_STEP) {
        if (sqlite->result == SQLITE_OK)
            sweep_step(sqlite);
    }
    const int64_t since_boot = sqlite->now - sqlite->connection.clock_offset;
    if (sqlite->wrote && sqlite->result == SQLITE_OK &&
        since_boot - state->clock_saved > CLOCK_SAVE_INTERVAL)
        note(sqlite, connection_save_clock(&sqlite->connection));
}

static void consider_checkpoint(struct sqlite *sqlite)
{
    struct connection *connection = &sqlite->connection;
    struct counters_state *state = &connection->shared->counters;
    sem_t *keeper = sqlite->options.keeper;
    const bool alone = keeper == NULL && sqlite->options.mapping->was_alone;
    const int64_t step = alone ? CHECKPOINT_FRAMES_ALONE : CHECKPOINT_FRAMES;
    if (connection->frames < state->checkpoint_due) /* the log has started again */
        state->checkpoint_due = 0;
    if (connection->frames < state->checkpoint_due + step)
        return;
    /* Should this process die first, another one takes over when the log has grown again. */
    state->checkpoint_due = connection->frames;
    if (keeper == NULL) {
        checkpoint(sqlite, SQLITE_CHECKPOINT_TRUNCATE);
    } else {
        sqlite->checkpoint_wanted = true;
        sem_post(keeper);
    }
}

static enum commit_result sqlite_commit(struct backend *backend)
{
    struct sqlite *sqlite = (struct sqlite *)backend;
    struct host *shared = sqlite->connection.shared;
    do_chores(sqlite);
    if (sqlite->result == SQLITE_OK)
        note(sqlite, database_run(sqlite->connection.statements[SQL_COMMIT]));

    enum commit_result result = COMMIT_DONE;
    if (sqlite->result != SQLITE_OK) {
        for (size_t i = sqlite->changes.count; i-- > 0;)
            bucket_counts_add(&shared->census, sqlite->changes.items[i].family,
                              -sqlite->changes.items[i].change);
        result = recover(sqlite, sqlite->result) ? COMMIT_AGAIN : COMMIT_FAILED;
    } else if (sqlite->wrote) {
        consider_checkpoint(sqlite);
    }
    sqlite->changes.count = 0;
    arena_free(&sqlite->scratch);
    fair_unlock(&shared->writer);
    return result;
}

/* Most of a checkpoint is syncing the log, and that much can be done while others write. */
static void checkpoint_in_background(struct sqlite *sqlite)
{
    struct connection *connection = &sqlite->connection;
    const int log = open(connection->paths->log, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (log >= 0) {
        fdatasync(log);
        close(log);
    }
    if (!fair_lock(&connection->shared->writer, KEEPER_PATIENCE))
        return;
    if (connection->db != NULL && connection->generation == connection->shared->counters.generation)
        checkpoint(sqlite, SQLITE_CHECKPOINT_PASSIVE);
    fair_unlock(&connection->shared->writer);
}

void sqlite_checkpoint_if_due(struct backend *backend)
{
    struct sqlite *sqlite = (struct sqlite *)backend;
    if (atomic_exchange(&sqlite->checkpoint_wanted, false))
        checkpoint_in_background(sqlite);
}

void sqlite_expire_some(struct backend *backend)
{
    ((struct sqlite *)backend)->connection.shared->counters.sweep_credit += IDLE_SWEEP;
}

static void sqlite_close(struct backend *backend)
{
    connection_close(&((struct sqlite *)backend)->connection);
    free(backend);
}

struct backend *sqlite_backend(struct sqlite_options options)
{
    static const struct backend_steps steps = {
        sqlite_begin,    sqlite_get,    sqlite_put,   sqlite_is_full,
        sqlite_each_ban, sqlite_commit, sqlite_close,
    };
    struct sqlite *sqlite = alloc_zeroed(1, sizeof *sqlite);
    sqlite->backend.steps = &steps;
    sqlite->options = options;
    sqlite->connection.paths = options.paths;
    sqlite->connection.shared = options.mapping->shared;
    return &sqlite->backend;
}
