/* What is special to the SQLite store: its table, its clock and its lock. */
#include <inttypes.h>
#include <sqlite3.h>

#include "store/sqlite/wal_batch.h"
#include "util/file.h"
#include "util/number.h"
#include "util/thread.h"
#include "visit.h"

static const char *folder;
static struct config *config;
static struct limiter limiter;

static void open_store(void)
{
    limiter = (struct limiter){config, store_open(&config->store, STORE_ONCE)};
}

static int set_up(void **)
{
    folder = folder_make();
    config = config_of(arena_printf(
        &scratch, "[store]\npath = %s/state.db\non_error = deny\n[limit]\nrate = 3/hour", folder));
    open_store();
    return 0;
}

static int tear_down(void **)
{
    store_close(limiter.store);
    config_free(config);
    folder_remove(folder);
    return 0;
}

/* Runs a statement while the store is closed, and returns the first number that it gives. */
static int64_t query(const char *sql)
{
    store_close(limiter.store);
    sqlite3 *db = nullptr;
    sqlite3_stmt *statement = nullptr;
    assert_int_equal(sqlite3_open(config->store.path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &statement, nullptr), SQLITE_OK);
    const bool has_row = sqlite3_step(statement) == SQLITE_ROW;
    const int64_t number = has_row ? sqlite3_column_int64(statement, 0) : 0;
    assert_int_equal(sqlite3_finalize(statement), SQLITE_OK);
    sqlite3_close(db);
    open_store();
    return number;
}

static void add_lapsed_rows(struct txn *txn, void *context)
{
    for (uint64_t i = 0; i < 100; i++) {
        struct row row = {.id = row_id(ROW_BUCKET, hash_pair(*(uint64_t *)context, i))};
        row.record.expires = txn->at.now;
        txn_put(txn, &row);
    }
}

TEST(expiry_keeps_the_table_small_and_spares_live_rows)
{
    assert_int_equal(visit_many(&limiter, ANN, 3), 3);
    for (uint64_t round = 0; round < 200; round++)
        assert_true(store_run(limiter.store, add_lapsed_rows, &round));
    assert_in_range(query("SELECT count(*) FROM records"), 1, 500);
    assert_int_equal(visit_many(&limiter, ANN, 1), 0);
}

/* To move the saved wall time back is the same as to set the wall clock ahead. */
static void set_wall_ahead(int64_t step, bool reboot)
{
    query(arena_printf(&scratch, "UPDATE clock SET wall = wall - (%" PRId64 ")%s", step,
                       reboot ? ", boot_id = 'earlier', since_boot = 5" : ""));
}

/* The test itself takes some time too. */
static void check_retry(int64_t expected)
{
    assert_in_range(visit(&limiter, ANN, "/")->retry, expected - MINUTE, expected + SECOND);
}

TEST(within_one_boot_the_wall_clock_does_not_matter)
{
    visit_many(&limiter, ANN, 3);
    set_wall_ahead(2 * DAY, false);
    check_retry(HOUR);
    set_wall_ahead(-365 * DAY, false);
    check_retry(HOUR);
}

TEST(the_wall_clock_bridges_a_reboot)
{
    visit_many(&limiter, ANN, 3);
    set_wall_ahead(20 * MINUTE, true);
    check_retry(40 * MINUTE);
    set_wall_ahead(2 * DAY, true);
    assert_int_equal(visit_many(&limiter, ANN, 4), 3);
}

TEST(a_reboot_into_the_past_locks_nobody_out)
{
    visit_many(&limiter, ANN, 3);
    set_wall_ahead(-365 * DAY, true);
    check_retry(HOUR);
    set_wall_ahead(30 * MINUTE, true);
    check_retry(30 * MINUTE);
}

TEST(a_repeated_refusal_takes_no_lock)
{
    struct host *host = limiter.store->host;
    visit_many(&limiter, ANN, 4);
    const uint32_t turns = host_database(host)->writer.turns + host_table(host)->lock.turns;
    assert_int_equal(visit_many(&limiter, ANN, 100), 0);
    assert_int_equal(host_database(host)->writer.turns + host_table(host)->lock.turns, turns);
}

TEST(what_is_given_back_counts_at_once_and_is_saved_when_the_worker_ends)
{
    const struct limiter worker = {config, store_open(&config->store, STORE_RESIDENT)};
    assert_int_equal(visit_many(&worker, ANN, 2), 2);
    visit_turn_away(visit(&worker, ANN, "/"));
    assert_int_equal(visit_many(&limiter, ANN, 2), 1);
    visit_turn_away(visit(&worker, BOB, "/"));
    store_close(worker.store);
    assert_false(table_has_changes(host_table(limiter.store->host)));
}

static atomic_bool has_read_enough;

static void *keep_reading(void *)
{
    while (!has_read_enough)
        sqlite_load(limiter.store->table.sqlite, &(struct row){.id = 2});
    return nullptr;
}

static void put_row(struct txn *txn, void *row)
{
    txn_put(txn, row);
}

TEST(readers_that_share_a_transaction_miss_no_commit_and_leave_none_open)
{
    struct store *other = store_open(&config->store, STORE_ONCE);
    pthread_t readers[4];
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        assert_true(thread_start(&readers[i], keep_reading, nullptr));
    int stale = 0;
    for (int64_t version = 1; version <= 300; version++) {
        struct row row = {.id = 1, .record.expires = NUMBER_HUGE - version};
        stale += !store_run(other, put_row, &row) ||
                 !sqlite_load(limiter.store->table.sqlite, &row) || !row.stored ||
                 row.record.expires != NUMBER_HUGE - version;
    }
    has_read_enough = true;
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        pthread_join(readers[i], nullptr);
    assert_int_equal(stale, 0);
    sqlite3 *db = nullptr;
    sqlite3_open(config->store.path, &db);
    sqlite3_exec(db, "SELECT * FROM clock", nullptr, nullptr, nullptr); /* opens the log */
    assert_int_equal(
        sqlite3_wal_checkpoint_v2(db, nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr),
        SQLITE_OK);
    sqlite3_close(db);
    store_close(other);
}

static int64_t writes_so_far(void)
{
    struct text figures = {};
    assert_true(file_read("/proc/thread-self/io", 1000, &figures));
    return strtoll(strstr(text_keep(&figures, &scratch), "syscw:") + strlen("syscw:"), nullptr, 10);
}

static sqlite3 *open_in_batches(const char *statements)
{
    sqlite3 *db = nullptr;
    sqlite3_open_v2(config->store.path, &db, SQLITE_OPEN_READWRITE, wal_batch_vfs());
    assert_int_equal(sqlite3_exec(db, statements, nullptr, nullptr, nullptr), SQLITE_OK);
    return db;
}

#define FILL                                                                                       \
    "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)"                          \
    "INSERT INTO records SELECT i, 1, 0, randomblob(300) FROM n;"

TEST(a_commit_of_many_pages_is_one_write)
{
    visit_many(&limiter, ANN, 1);
    sqlite3 *db = open_in_batches("PRAGMA synchronous = OFF; BEGIN;" FILL);
    const int64_t before = writes_so_far();
    assert_int_equal(sqlite3_exec(db, "COMMIT", nullptr, nullptr, nullptr), SQLITE_OK);
    assert_int_equal(writes_so_far() - before, 1);
    assert_int_equal(query("SELECT count(*) FROM records WHERE length(record) = 300"), 100);
    sqlite3_close(db);
}

/* A cache this small spills pages to the log, and reads them back, within the transaction. */
TEST(frames_that_are_held_back_can_be_read_and_synced)
{
    visit_many(&limiter, ANN, 1);
    sqlite3 *db = open_in_batches(
        "PRAGMA cache_size = 1; PRAGMA synchronous = FULL; BEGIN;" FILL
        "UPDATE records SET expires = 2, record = zeroblob(350) WHERE expires = 1; COMMIT");
    assert_int_equal(query("SELECT count(*) FROM records WHERE record = zeroblob(350)"), 100);
    assert_int_equal(query("SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
    sqlite3_close(db);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(expiry_keeps_the_table_small_and_spares_live_rows),
        FIXTURE_TEST(within_one_boot_the_wall_clock_does_not_matter),
        FIXTURE_TEST(the_wall_clock_bridges_a_reboot),
        FIXTURE_TEST(a_reboot_into_the_past_locks_nobody_out),
        FIXTURE_TEST(a_repeated_refusal_takes_no_lock),
        FIXTURE_TEST(what_is_given_back_counts_at_once_and_is_saved_when_the_worker_ends),
        FIXTURE_TEST(readers_that_share_a_transaction_miss_no_commit_and_leave_none_open),
        FIXTURE_TEST(a_commit_of_many_pages_is_one_write),
        FIXTURE_TEST(frames_that_are_held_back_can_be_read_and_synced),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
