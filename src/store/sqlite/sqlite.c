/*
 * One table, `records`, keyed by id. There is no index on `expires`, which would double what a
 * decision writes: a sweep goes round the table instead, a step at a time, paid for by writes.
 *
 * Whoever holds the writer lock commits every process's changes in one transaction, so a waiter
 * needs no turn of its own: the next commit is its commit, whoever makes it.
 *
 * Checkpoints run under that lock too. Before 3.51.3, SQLite can corrupt a database when one
 * connection's commit restarts the log just as another begins a checkpoint.
 *
 * Locks are taken in this order: the writer lock, the connection's mutex, the table's lock.
 */
#include "store/sqlite/sqlite.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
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
    /* Enough for another process to end a look-up. Otherwise a crawl keeps the log growing. */
    CHECKPOINT_PATIENCE = 3,
    /* An outside reader keeps the log from being reused. Past this, fail before the disk does. */
    LOG_FRAMES_MAX = 500000,
    SWEEP_STEP = 256,
    /* Rows looked at for each one added: about a quarter of them have then expired. */
    SWEEP_PER_INSERT = 4,
    SWEEP_PER_COMMIT_MAX = 32 * SWEEP_STEP,
    IDLE_SWEEP = 2 * SWEEP_STEP,
    IDLE_SWEEP_INTERVAL = 1000,
    CLOCK_SAVE_INTERVAL = 10000,
    /* A power cut loses this much. Each sync wears a flash card, so it is not shorter. */
    SYNC_INTERVAL = 3000,
    /* A failing store is tried briefly, and for no more than a tenth of the time. */
    PROBE_PATIENCE = 10,
    PROBE_PAUSE = 200,
    PROBE_PAUSE_FACTOR = 10,
    /* A commit also takes along what comes while it runs, but it must end. */
    ROUNDS_PER_COMMIT = 3,
    NO_ROW = -1,
};

struct sqlite {
    struct sqlite_options options;
    struct database_state *state;
    struct record_table *table;
    atomic_bool checkpoint_wanted;
    atomic_bool has_committed;
    int64_t next_sweep; /* the keeper's */
    atomic_int waiting_readers;

    pthread_mutex_t mutex; /* for the rest */
    struct counters connection;
    int64_t next_open; /* to read, after that has failed */
    uint64_t snapshot; /* the table's `committed` before the open read transaction began */
    /* What the transaction will do to the bucket counts, once it has been committed. */
    struct arena arena;
    struct {
        struct count_change {
            uint32_t family;
            int32_t change;
        } *items;
        size_t count;
    } count_changes;
};

static int64_t store_time(const struct sqlite *sqlite)
{
    return clock_boot() + sqlite->connection.clock_offset;
}

static sqlite3_stmt *statement(const struct sqlite *sqlite, enum statement name)
{
    return sqlite->connection.statements[name];
}

static void change_count(struct sqlite *sqlite, int64_t family, int32_t change)
{
    *ARENA_APPEND(&sqlite->arena, &sqlite->count_changes) =
        (struct count_change){(uint32_t)family, change};
}

static int save_row(struct sqlite *sqlite, const struct row *row)
{
    sqlite3_stmt *put = statement(sqlite, SQL_PUT);
    sqlite3_bind_int64(put, 1, (int64_t)row->id);
    sqlite3_bind_int64(put, 2, row->record.expires);
    sqlite3_bind_int64(put, 3, row->family);
    sqlite3_bind_blob(put, 4, row->record.bytes, row->record.size, SQLITE_STATIC);
    sqlite3_set_last_insert_rowid(sqlite->connection.db, NO_ROW); /* an update leaves it */
    const int result = database_run(put);
    if (sqlite3_last_insert_rowid(sqlite->connection.db) != NO_ROW) {
        change_count(sqlite, row->family, 1);
        sqlite_want_room(sqlite);
    }
    return result;
}

static int save_changes(struct sqlite *sqlite, struct table_walk *walk, bool *wrote)
{
    int result = SQLITE_OK;
    for (int round = 0; round < ROUNDS_PER_COMMIT; round++) {
        walk->end = sqlite->table->indexed;
        for (struct row row; result == SQLITE_OK && table_next_change(walk, &row); *wrote = true) {
            result = save_row(sqlite, &row);
            lock_show_progress(&sqlite->state->writer);
        }
    }
    return result;
}

static int sweep_step(struct sqlite *sqlite, int64_t now)
{
    sqlite3_stmt *scan = statement(sqlite, SQL_SCAN);
    const size_t changes_before = sqlite->count_changes.count;
    const int64_t first = sqlite->state->sweep_from;
    int64_t last = first;
    int seen = 0;
    sqlite3_bind_int64(scan, 1, first);
    for (; seen < SWEEP_STEP && sqlite3_step(scan) == SQLITE_ROW; seen++) {
        last = sqlite3_column_int64(scan, COLUMN_ID);
        if (sqlite3_column_int64(scan, COLUMN_EXPIRES) <= now)
            change_count(sqlite, sqlite3_column_int64(scan, COLUMN_FAMILY), -1);
    }
    const int result = sqlite3_reset(scan);
    sqlite->state->sweep_from = seen == SWEEP_STEP && last < INT64_MAX ? last + 1 : 0;
    if (result != SQLITE_OK || sqlite->count_changes.count == changes_before)
        return result;
    sqlite3_stmt *expire = statement(sqlite, SQL_EXPIRE);
    sqlite3_bind_int64(expire, 1, first);
    sqlite3_bind_int64(expire, 2, last);
    sqlite3_bind_int64(expire, 3, now);
    return database_run(expire);
}

static int sweep(struct sqlite *sqlite)
{
    int result = SQLITE_OK;
    if (sqlite->state->sweep_credit < SWEEP_STEP)
        return result;
    int64_t credit = min64(atomic_exchange(&sqlite->state->sweep_credit, 0), SWEEP_PER_COMMIT_MAX);
    for (; credit >= SWEEP_STEP && result == SQLITE_OK; credit -= SWEEP_STEP)
        result = sweep_step(sqlite, store_time(sqlite));
    return result;
}

void sqlite_want_room(struct sqlite *sqlite)
{
    sqlite->state->sweep_credit += SWEEP_PER_INSERT;
}

/* Until one that failed has worked, the store is failing: the log could only grow. */
static int checkpoint(struct sqlite *sqlite, int mode)
{
    struct counters *connection = &sqlite->connection;
    int frames = 0;
    int copied = 0;
    sqlite3_busy_timeout(connection->db, CHECKPOINT_PATIENCE);
    const int result = sqlite3_wal_checkpoint_v2(connection->db, nullptr, mode, &frames, &copied);
    /* What a reader holds back is tried again a good while later, not at every commit. */
    connection->frames = sqlite->state->checkpoint_due = copied < frames ? frames : 0;
    sqlite->state->checkpoint_failed =
        result != SQLITE_OK && !database_result_is(result, SQLITE_BUSY);
    return sqlite->state->checkpoint_failed ? result : SQLITE_OK;
}

static int consider_checkpoint(struct sqlite *sqlite)
{
    const int64_t frames = sqlite->connection.frames;
    struct database_state *state = sqlite->state;
    sem_t *keeper = sqlite->options.keeper;
    const bool alone = keeper == nullptr && host_was_alone(sqlite->connection.host);
    if (frames < state->checkpoint_due) /* the log has started again */
        state->checkpoint_due = 0;
    if (frames < state->checkpoint_due + (alone ? CHECKPOINT_FRAMES_ALONE : CHECKPOINT_FRAMES))
        return SQLITE_OK;
    /* Should this process die first, another one takes over when the log has grown again. */
    state->checkpoint_due = frames;
    if (keeper == nullptr)
        return checkpoint(sqlite, SQLITE_CHECKPOINT_TRUNCATE);
    sqlite->checkpoint_wanted = true;
    sem_post(keeper);
    return SQLITE_OK;
}

/* What is done under the writer lock. */
enum task { TASK_OPEN, TASK_COMMIT, TASK_PROBE, TASK_CHECKPOINT };

static int begin(struct sqlite *sqlite, int64_t patience)
{
    struct counters *connection = &sqlite->connection;
    if (sqlite->state->checkpoint_failed || connection->frames > LOG_FRAMES_MAX) {
        const int result = checkpoint(sqlite, SQLITE_CHECKPOINT_TRUNCATE);
        if (result != SQLITE_OK || connection->frames > LOG_FRAMES_MAX)
            return result != SQLITE_OK ? result : SQLITE_BUSY;
    }
    sqlite3_busy_timeout(connection->db, (int)patience);
    return database_run(statement(sqlite, SQL_BEGIN));
}

static int commit(struct sqlite *sqlite, bool must_write, int64_t patience)
{
    struct database_state *state = sqlite->state;
    bool wrote = must_write;
    pace_begin_round(&state->pace);
    sqlite->count_changes.count = 0;
    arena_free(&sqlite->arena);
    int result = begin(sqlite, patience);
    struct table_walk walk = table_walk(sqlite->table);
    if (result == SQLITE_OK)
        result = save_changes(sqlite, &walk, &wrote);
    if (result == SQLITE_OK)
        result = sweep(sqlite);
    if (result == SQLITE_OK &&
        (must_write || (wrote && clock_boot() - state->clock_saved > CLOCK_SAVE_INTERVAL)))
        result = connection_save_clock(&sqlite->connection);
    if (result == SQLITE_OK)
        result = database_run(statement(sqlite, SQL_COMMIT));
    if (result != SQLITE_OK)
        return result;
    for (size_t i = 0; i < sqlite->count_changes.count; i++)
        bucket_counts_add(&state->buckets, sqlite->count_changes.items[i].family,
                          sqlite->count_changes.items[i].change);
    sqlite->table->committed = walk.next;
    if (!wrote)
        return SQLITE_OK;
    sqlite->has_committed = true;
    pace_note_work(&state->pace);
    tier_succeed(sqlite->options.tier);
    return consider_checkpoint(sqlite);
}

static int try_task(struct sqlite *sqlite, enum task task, int64_t patience)
{
    const int result = connection_ready(&sqlite->connection, patience);
    if (result != SQLITE_OK || task == TASK_OPEN)
        return result;
    return task == TASK_CHECKPOINT ? checkpoint(sqlite, SQLITE_CHECKPOINT_FULL)
                                   : commit(sqlite, task == TASK_PROBE, patience);
}

/* A read falls short if the log has been cut while its index still points into it. */
static bool is_damage(int result)
{
    return database_result_is(result, SQLITE_CORRUPT) || result == SQLITE_NOTADB ||
           result == SQLITE_IOERR_SHORT_READ;
}

static int end_reading(struct sqlite *sqlite)
{
    sqlite3 *db = sqlite->connection.db;
    const bool is_reading = db != nullptr && !sqlite3_get_autocommit(db);
    return is_reading ? database_run(statement(sqlite, SQL_COMMIT)) : SQLITE_OK;
}

/* With the writer lock, which it releases. `found` is the result of a read that led to this. */
static bool do_task(struct sqlite *sqlite, enum task task, int64_t patience, int found)
{
    struct counters *connection = &sqlite->connection;
    pthread_mutex_lock(&sqlite->mutex);
    end_reading(sqlite);
    int result = is_damage(found) && connection_may_write(connection)
                     ? found
                     : try_task(sqlite, task, patience);
    if (is_damage(result) && connection_set_aside(connection))
        result = try_task(sqlite, task, patience);
    if (result != SQLITE_OK) {
        tier_fail(sqlite->options.tier, "%s: %s", connection->paths->counters,
                  database_problem(connection->db, result));
        connection_close(connection);
    }
    pthread_mutex_unlock(&sqlite->mutex);
    lock_release(&sqlite->state->writer);
    return result == SQLITE_OK;
}

/* False, with no failure noted, also if the table has been committed up to `end` meanwhile. */
static bool take_writer_lock(struct sqlite *sqlite, int64_t patience, uint64_t end)
{
    const struct tier *tier = sqlite->options.tier;
    if (lock_take_unless(&sqlite->state->writer, host_member(tier->host), patience,
                         &sqlite->table->committed, end))
        return true;
    if (sqlite->table->committed < end)
        tier_fail(tier, "%s: the process that is writing to it does not finish",
                  sqlite->connection.paths->counters);
    return false;
}

static bool is_healthy(const struct sqlite *sqlite)
{
    return sqlite->options.may_write && !tier_is_failing(sqlite->options.tier);
}

/* Those who waited behind a failure do not each meet it again. */
static bool do_if_healthy(struct sqlite *sqlite, enum task task, uint64_t end, int found)
{
    const int64_t timeout = sqlite->options.tier->timeout;
    if (!is_healthy(sqlite) || !take_writer_lock(sqlite, timeout, end))
        return false;
    if (is_healthy(sqlite) && sqlite->table->committed < end)
        return do_task(sqlite, task, timeout, found);
    lock_release(&sqlite->state->writer);
    return false;
}

bool sqlite_commit(struct sqlite *sqlite, uint64_t end)
{
    struct database_state *state = sqlite->state;
    pace_let_others_join(&state->pace, &state->writer, &sqlite->table->committed, end);
    return sqlite->table->committed >= end || do_if_healthy(sqlite, TASK_COMMIT, end, SQLITE_OK) ||
           sqlite->table->committed >= end;
}

void sqlite_probe(struct sqlite *sqlite)
{
    const struct tier *tier = sqlite->options.tier;
    const bool was_healthy = is_healthy(sqlite);
    const int64_t patience = was_healthy ? tier->timeout : PROBE_PATIENCE;
    const int64_t started = clock_boot();
    if (!sqlite->options.may_write || !tier_lock_table(tier))
        return;
    table_unlock(sqlite->table);
    if (take_writer_lock(sqlite, patience, UINT64_MAX) &&
        !do_task(sqlite, TASK_PROBE, patience, SQLITE_OK) && !was_healthy)
        sqlite->state->next_probe =
            started + max64(PROBE_PAUSE, PROBE_PAUSE_FACTOR * (clock_boot() - started));
}

/* True for one caller on the host, once `*next` has come. */
static bool claim_turn(_Atomic int64_t *next, int64_t interval)
{
    const int64_t now = clock_boot();
    int64_t due = *next;
    return (due <= now || due > now + MINUTE) &&
           atomic_compare_exchange_strong(next, &due, now + interval);
}

static void probe_if_due(struct sqlite *sqlite)
{
    if (sqlite->options.may_write && !is_healthy(sqlite) &&
        claim_turn(&sqlite->state->next_probe, PROBE_PAUSE))
        sqlite_probe(sqlite);
}

bool sqlite_works(struct sqlite *sqlite)
{
    if (!sqlite->options.tier->has_keeper)
        probe_if_due(sqlite);
    return is_healthy(sqlite);
}

/* Most of a checkpoint is syncing the log, and that much can be done while others write. */
static void sync_log(struct sqlite *sqlite)
{
    const char *path = sqlite->connection.paths->log;
    sqlite->state->synced = sqlite->table->committed;
    const int log = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (log < 0)
        return;
    if (fdatasync(log) != 0)
        tier_fail(sqlite->options.tier, "%s: %s", path, strerror(errno));
    close(log);
}

static void sync_if_due(struct sqlite *sqlite)
{
    if (sqlite->state->synced != sqlite->table->committed &&
        claim_turn(&sqlite->state->next_sync, SYNC_INTERVAL))
        sync_log(sqlite);
}

void sqlite_tend(struct sqlite *sqlite)
{
    probe_if_due(sqlite);
    if (!is_healthy(sqlite))
        return;
    if (atomic_exchange(&sqlite->checkpoint_wanted, false)) {
        sync_log(sqlite);
        do_if_healthy(sqlite, TASK_CHECKPOINT, UINT64_MAX, SQLITE_OK);
    }
    sync_if_due(sqlite);
    if (clock_boot() >= sqlite->next_sweep) {
        sqlite->next_sweep = clock_boot() + IDLE_SWEEP_INTERVAL;
        sqlite->state->sweep_credit += IDLE_SWEEP;
        do_if_healthy(sqlite, TASK_COMMIT, UINT64_MAX, SQLITE_OK);
    }
}

static void join_readers(struct sqlite *sqlite)
{
    sqlite->waiting_readers++;
    pthread_mutex_lock(&sqlite->mutex);
    sqlite->waiting_readers--;
}

/* The last to leave ends the transaction, which would hold up checkpoints. */
static void leave_readers(struct sqlite *sqlite)
{
    if (sqlite->waiting_readers == 0)
        end_reading(sqlite);
    else /* a queue of readers is no pause, and the next commit should wait for their changes */
        pace_note_work(&sqlite->state->pace);
    pthread_mutex_unlock(&sqlite->mutex);
}

/*
 * A transaction costs more than a look-up, so readers that wait together share one. It serves until
 * `committed` moves, since no later change can leave the table before then.
 */
static int share_transaction(struct sqlite *sqlite)
{
    const uint64_t committed = sqlite->table->committed;
    const int result = committed != sqlite->snapshot ? end_reading(sqlite) : SQLITE_OK;
    if (result != SQLITE_OK || sqlite->waiting_readers == 0 ||
        !sqlite3_get_autocommit(sqlite->connection.db))
        return result;
    sqlite->snapshot = committed;
    return database_run(statement(sqlite, SQL_BEGIN_READING));
}

/* Joins the readers. If the connection could not be opened, it is not current. */
static void lock_for_reading(struct sqlite *sqlite, int found)
{
    struct counters *connection = &sqlite->connection;
    join_readers(sqlite);
    if (found == SQLITE_OK && connection_is_current(connection))
        return;
    leave_readers(sqlite);
    do_if_healthy(sqlite, TASK_OPEN, UINT64_MAX, found);
    join_readers(sqlite);
    if (!connection_is_current(connection) && clock_boot() >= sqlite->next_open &&
        connection_open_to_read(connection) != SQLITE_OK)
        sqlite->next_open = clock_boot() + PROBE_PAUSE;
}

struct query {
    enum statement statement;
    int64_t arguments[3];
    row_visitor *visit;
    void *context;
};

static int run_query(struct sqlite *sqlite, const struct query *query)
{
    const int result = share_transaction(sqlite);
    if (result != SQLITE_OK)
        return result;
    sqlite3_stmt *select = statement(sqlite, query->statement);
    for (int i = 0; i < sqlite3_bind_parameter_count(select); i++)
        sqlite3_bind_int64(select, i + 1, query->arguments[i]);
    struct row row;
    for (int count = 0; count < BANS_LISTED_MAX && sqlite3_step(select) == SQLITE_ROW; count++) {
        const void *bytes = sqlite3_column_blob(select, COLUMN_RECORD);
        row.id = (uint64_t)sqlite3_column_int64(select, COLUMN_ID);
        row.record.expires = sqlite3_column_int64(select, COLUMN_EXPIRES);
        row.record.size = (uint16_t)min64(sqlite3_column_bytes(select, COLUMN_RECORD), RECORD_MAX);
        if (row.record.size > 0)
            memcpy(row.record.bytes, bytes, row.record.size);
        query->visit(&row, query->context);
    }
    return sqlite3_reset(select);
}

/* A damaged database is set aside, and the new one is asked. */
static bool read_rows(struct sqlite *sqlite, const struct query *query)
{
    struct counters *connection = &sqlite->connection;
    int result = SQLITE_OK;
    for (int tries = 0; tries == 0 || (tries == 1 && is_damage(result)); tries++) {
        lock_for_reading(sqlite, result);
        result = connection_is_current(connection) ? run_query(sqlite, query) : SQLITE_CANTOPEN;
        if (result != SQLITE_OK && (tries > 0 || !is_damage(result))) {
            if (is_healthy(sqlite))
                tier_fail(sqlite->options.tier, "%s: %s", connection->paths->counters,
                          database_problem(connection->db, result));
            connection_close(connection);
        }
        leave_readers(sqlite);
    }
    return result == SQLITE_OK;
}

static void copy_record(const struct row *found, void *context)
{
    struct row *row = context;
    row->stored = true;
    row->record = found->record;
}

bool sqlite_load(struct sqlite *sqlite, struct row *row)
{
    row->stored = false;
    row->record.size = 0;
    return read_rows(sqlite, &(struct query){SQL_GET, {(int64_t)row->id}, copy_record, row});
}

bool sqlite_each_ban(struct sqlite *sqlite, int64_t now, row_visitor *visit, void *context)
{
    const int64_t first = (int64_t)row_id(ROW_BAN, 0);
    const int64_t last = (int64_t)row_id(ROW_BAN, UINT64_MAX);
    return read_rows(sqlite, &(struct query){SQL_BANS, {first, last, now}, visit, context});
}

/* Opening the database sets it. If that cannot be done, the store's time is near the wall's. */
int64_t sqlite_clock_offset(struct sqlite *sqlite)
{
    if (sqlite->connection.clock_offset != 0)
        return sqlite->connection.clock_offset;
    if (sqlite->state->clock_offset == 0) {
        lock_for_reading(sqlite, SQLITE_OK);
        leave_readers(sqlite);
    }
    return connection_agree_on_clock(&sqlite->connection, clock_wall() - clock_boot());
}

/* A process's connections share the log's index, so one that only reads would bar the next store's.
 */
void sqlite_make_way(struct sqlite *sqlite)
{
    pthread_mutex_lock(&sqlite->mutex);
    sqlite->next_open = INT64_MAX;
    if (!connection_may_write(&sqlite->connection))
        connection_close(&sqlite->connection);
    pthread_mutex_unlock(&sqlite->mutex);
}

struct sqlite *sqlite_open(struct sqlite_options options)
{
    struct host *host = options.tier->host;
    struct sqlite *sqlite = alloc_zeroed(1, sizeof *sqlite);
    *sqlite = (struct sqlite){
        .options = options,
        .state = host_database(host),
        .table = host_table(host),
        .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .connection = {.paths = options.paths, .host = host, .state = host_database(host)},
    };
    return sqlite;
}

void sqlite_close(struct sqlite *sqlite)
{
    if (sqlite == nullptr)
        return;
    if (sqlite->has_committed)
        sync_if_due(sqlite);
    connection_close(&sqlite->connection);
    arena_free(&sqlite->arena);
    free(sqlite);
}
