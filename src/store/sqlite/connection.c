#include "store/sqlite/connection.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "store/sqlite/wal_batch.h"
#include "util/file.h"
#include "util/log.h"
#include "util/number.h"

/* A commit to a database that has been deleted is lost, so this bounds the loss. */
enum { WATCH_INTERVAL = 100, PAGE_SIZE_BYTES = 1024, READ_PATIENCE = 100 };

enum { FILE_DATABASE, FILE_LOG, FILE_INDEX, FILES };

static const char *const schema_steps[] = {
    "CREATE TABLE records (id INTEGER PRIMARY KEY, expires INTEGER NOT NULL,"
    "                      family INTEGER NOT NULL, state BLOB NOT NULL);"
    "CREATE TABLE clock (id INTEGER PRIMARY KEY, boot_id TEXT NOT NULL, since_boot INTEGER NOT "
    "NULL,"
    "                    now INTEGER NOT NULL, wall INTEGER NOT NULL);",
    /* A worker of version 1 that is still running has another lock. Its statements must fail. */
    "ALTER TABLE records RENAME COLUMN family TO family_id;"
    "ALTER TABLE records RENAME COLUMN state TO record;",
    nullptr,
};

static const struct schema schema = {
    .application_id = 0x66636c31, /* "fcl1" */
    /* A commit logs whole pages, so small ones are fast. A crash can lose the last commits. */
    .pragmas = "PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
               "PRAGMA secure_delete = OFF; PRAGMA cache_spill = OFF;"
               "PRAGMA journal_size_limit = 16777216",
    .vfs = wal_batch_vfs,
    .steps = schema_steps,
};

/* The first four also fit version 1, which cannot be migrated while its disk is read-only. */
static const char put_text[] = "INSERT OR FAIL INTO records VALUES (?1, ?2, ?3, ?4) "
                               "ON CONFLICT (id) DO UPDATE SET expires = ?2, record = ?4";

static const char *const statement_texts[STATEMENTS] = {
    [SQL_GET] = "SELECT * FROM records WHERE id = ?1",
    [SQL_BANS] = "SELECT * FROM records WHERE id BETWEEN ?1 AND ?2 AND expires > ?3",
    [SQL_BEGIN_READING] = "BEGIN",
    [SQL_COMMIT] = "COMMIT",
    [SQL_BEGIN] = "BEGIN IMMEDIATE",
    [SQL_PUT] = put_text,
    [SQL_SCAN] = "SELECT id, expires, family_id FROM records WHERE id >= ?1 ORDER BY id",
    [SQL_EXPIRE] = "DELETE FROM records WHERE id BETWEEN ?1 AND ?2 AND expires <= ?3",
    [SQL_SAVE_CLOCK] = "REPLACE INTO clock VALUES (1, ?1, ?2, ?3, ?4)",
};

static void identify_files(const struct store_paths *paths, uint64_t files[FILES])
{
    struct stat status;
    const bool usable = stat(paths->counters, &status) == 0 && status.st_size >= PAGE_SIZE_BYTES;
    files[FILE_DATABASE] = usable ? file_identity_of(&status) : 0;
    files[FILE_LOG] = file_identity(paths->log);
    files[FILE_INDEX] = file_identity(paths->index);
}

void connection_close(struct counters *connection)
{
    for (size_t i = 0; i < STATEMENTS; i++) {
        sqlite3_finalize(connection->statements[i]);
        connection->statements[i] = nullptr;
    }
    sqlite3_close(connection->db);
    connection->db = nullptr;
}

static void forget_files(struct counters *connection)
{
    struct database_state *state = connection->state;
    struct record_table *table = host_table(connection->host);
    memset(state->files, 0, sizeof state->files);
    state->generation++;
    state->buckets_are_counted = state->checkpoint_failed = false;
    if (table_lock(table, host_member(connection->host), SECOND)) {
        table_forget_committed(table);
        table_unlock(table);
    }
}

bool connection_set_aside(struct counters *connection)
{
    const struct store_paths *paths = connection->paths;
    connection_close(connection);
    struct arena arena = {};
    const char *aside = arena_printf(&arena, "%s.damaged-%" PRId64, paths->counters, clock_wall());
    const bool moved = rename(paths->counters, aside) == 0;
    if (moved) {
        rename(paths->log, arena_printf(&arena, "%s-wal", aside));
        unlink(paths->index);
        forget_files(connection);
        log_line("the counters were damaged and start again from zero; the file is kept as %s",
                 aside);
    }
    arena_free(&arena);
    return moved;
}

/* Side files that other processes still use for another database would corrupt this one. */
static int clear_the_way(struct counters *connection)
{
    const struct store_paths *paths = connection->paths;
    struct database_state *state = connection->state;
    uint64_t files[FILES];
    identify_files(paths, files);
    const bool in_use = state->generation > 0 && state->files[FILE_DATABASE] != 0;
    if (files[FILE_DATABASE] != state->files[FILE_DATABASE])
        state->buckets_are_counted = false;
    if (!in_use || memcmp(files, state->files, sizeof files) == 0)
        return SQLITE_OK;
    if (files[FILE_DATABASE] == 0 && file_identity(paths->counters) == state->files[FILE_DATABASE])
        return SQLITE_CORRUPT; /* it has been truncated */
    if (files[FILE_DATABASE] != state->files[FILE_DATABASE] &&
        files[FILE_LOG] == state->files[FILE_LOG])
        unlink(paths->log);
    if (file_identity(paths->log) != state->files[FILE_LOG] &&
        files[FILE_INDEX] == state->files[FILE_INDEX])
        unlink(paths->index);
    forget_files(connection);
    return SQLITE_OK;
}

int connection_save_clock(struct counters *connection)
{
    sqlite3_stmt *save = connection->statements[SQL_SAVE_CLOCK];
    const int64_t since_boot = clock_boot();
    sqlite3_bind_text(save, 1, connection->boot_id, -1, SQLITE_STATIC);
    sqlite3_bind_int64(save, 2, since_boot);
    sqlite3_bind_int64(save, 3, since_boot + connection->clock_offset);
    sqlite3_bind_int64(save, 4, clock_wall());
    connection->state->clock_saved = since_boot;
    return database_run(save);
}

/* The process keeps a copy, so that rubbish in the shared file can never be saved as the time. */
int64_t connection_agree_on_clock(struct counters *connection, int64_t offset)
{
    atomic_compare_exchange_strong(&connection->state->clock_offset, &(int64_t){}, offset);
    atomic_compare_exchange_strong(&connection->clock_offset, &(int64_t){},
                                   connection->state->clock_offset);
    return connection->clock_offset;
}

/* The store's time runs with the boot clock. Over a reboot, the wall clock says how much passed. */
static int load_clock(struct counters *connection, bool may_write)
{
    clock_boot_id(connection->boot_id);
    int64_t offset = clock_wall() - clock_boot();
    sqlite3_stmt *query = nullptr;
    int result =
        sqlite3_prepare_v2(connection->db, "SELECT boot_id = ?1, since_boot, now, wall FROM clock",
                           -1, &query, nullptr);
    if (result != SQLITE_OK)
        return result;
    bool same_boot = false;
    sqlite3_bind_text(query, 1, connection->boot_id, -1, SQLITE_STATIC);
    if (sqlite3_step(query) == SQLITE_ROW) {
        const int64_t since_boot = sqlite3_column_int64(query, 1);
        const int64_t then = sqlite3_column_int64(query, 2);
        const int64_t passed = max64(clock_wall() - sqlite3_column_int64(query, 3), 0);
        same_boot = sqlite3_column_int(query, 0) != 0 && since_boot <= clock_boot();
        offset = same_boot ? then - since_boot : then + passed - clock_boot();
    }
    result = sqlite3_finalize(query);
    if (result != SQLITE_OK)
        return result;
    const bool is_saved = connection_agree_on_clock(connection, offset) == offset && same_boot;
    return is_saved || !may_write ? SQLITE_OK : connection_save_clock(connection);
}

static int count_buckets(struct counters *connection)
{
    struct database_state *state = connection->state;
    sqlite3_stmt *scan = connection->statements[SQL_SCAN];
    bucket_counts_clear(&state->buckets);
    sqlite3_bind_int64(scan, 1, 0);
    while (sqlite3_step(scan) == SQLITE_ROW) {
        bucket_counts_add(&state->buckets, (uint32_t)sqlite3_column_int64(scan, COLUMN_FAMILY), 1);
        lock_show_progress(&state->writer);
    }
    const int result = sqlite3_reset(scan);
    state->buckets_are_counted = result == SQLITE_OK;
    return result;
}

/* Having a hook also turns off SQLite's own checkpoints. */
static int note_frames(void *context, sqlite3 *, const char *, int frames)
{
    ((struct counters *)context)->frames = frames;
    return SQLITE_OK;
}

static int prepare(struct counters *connection, enum statement end)
{
    int result = SQLITE_OK;
    for (size_t i = 0; i < end && result == SQLITE_OK; i++)
        result = sqlite3_prepare_v3(connection->db, statement_texts[i], -1,
                                    SQLITE_PREPARE_PERSISTENT, &connection->statements[i], nullptr);
    return result;
}

static int open_to_write(struct counters *connection, int64_t patience)
{
    const struct store_paths *paths = connection->paths;
    struct database_state *state = connection->state;
    int result = clear_the_way(connection);
    if (result == SQLITE_OK)
        result = database_open(paths, paths->counters, &schema, patience, &connection->db);
    if (result == SQLITE_OK)
        result = prepare(connection, STATEMENTS);
    if (result != SQLITE_OK)
        return result;
    sqlite3_wal_hook(connection->db, note_frames, connection);
    identify_files(paths, state->files);
    if (state->generation == 0)
        state->generation = 1;
    connection->generation = state->generation;
    result = load_clock(connection, true);
    return result == SQLITE_OK && !state->buckets_are_counted ? count_buckets(connection) : result;
}

int connection_open_to_read(struct counters *connection)
{
    connection_close(connection);
    connection->generation = connection->state->generation;
    int result =
        database_open_to_read(connection->paths->counters, &schema, READ_PATIENCE, &connection->db);
    if (result == SQLITE_OK)
        result = prepare(connection, SQL_BEGIN);
    if (result == SQLITE_OK)
        result = load_clock(connection, false);
    if (result != SQLITE_OK)
        connection_close(connection);
    return result;
}

bool connection_is_current(const struct counters *connection)
{
    return connection->db != nullptr && connection->generation == connection->state->generation;
}

bool connection_may_write(const struct counters *connection)
{
    return connection_is_current(connection) && connection->statements[SQL_BEGIN] != nullptr;
}

int connection_ready(struct counters *connection, int64_t patience)
{
    const bool is_open = connection_may_write(connection);
    const int64_t now = clock_boot();
    if (!host_is_intact(connection->host))
        return DATABASE_LEFT_BEHIND;
    if (is_open && now - connection->watched < WATCH_INTERVAL)
        return SQLITE_OK;
    connection->watched = now;
    /* Other processes have moved on to another table, with another writer lock. */
    if (file_identity(connection->paths->shared) != host_identity(connection->host))
        return DATABASE_LEFT_BEHIND;
    uint64_t files[FILES];
    identify_files(connection->paths, files);
    if (is_open && memcmp(files, connection->state->files, sizeof files) == 0)
        return SQLITE_OK;
    connection_close(connection);
    return open_to_write(connection, patience);
}

const char *connection_check(const struct store_paths *paths)
{
    return database_check(paths->counters, &schema);
}
