/* The host's shared memory: against a model, with writers that are killed, and in outages. */
#include <inttypes.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "queue/slots.h"
#include "util/thread.h"
#include "visit.h"

static const char *folder;
static struct store_paths paths;
static struct host *host;

static struct host *open_host(void)
{
    struct text problem = {};
    struct host *opened = host_open(&paths, MINUTE, false, &problem);
    assert_string_equal(text_string(&problem), "");
    return opened;
}

static int set_up(void **)
{
    folder = folder_make();
    paths = store_paths_of(&scratch, arena_printf(&scratch, "%s/state.db", folder));
    host = open_host();
    return 0;
}

static int tear_down(void **)
{
    host_close(host);
    unlink(paths.spare);
    folder_remove(folder);
    return 0;
}

/* Its bytes and its size follow from its version, so a torn one shows. */
static struct row row_of(uint64_t id, int64_t version)
{
    struct row row = {.id = id, .stored = true, .record.expires = version};
    row.record.size = (uint16_t)(hash_pair(id, (uint64_t)version) % (RECORD_MAX + 1));
    memset(row.record.bytes, (uint8_t)version, row.record.size);
    return row;
}

static int64_t version_of(const struct row *row)
{
    const struct row whole = row_of(row->id, row->record.expires);
    assert_int_equal(row->record.size, whole.record.size);
    assert_memory_equal(row->record.bytes, whole.record.bytes, whole.record.size);
    return row->record.expires;
}

enum { MODEL_IDS = 4000 };

/* Eight ids share each chain. */
static uint64_t id_of(int64_t number)
{
    return (uint64_t)(number / 8 + number % 8 * TABLE_CHAINS);
}

static int64_t number_of(uint64_t id)
{
    return (int64_t)(id % TABLE_CHAINS * 8 + id / TABLE_CHAINS);
}

struct model {
    struct record_table *table;
    int64_t truth[MODEL_IDS];
    int64_t disk[MODEL_IDS];
};

static void change_one(struct model *model)
{
    const int64_t number = random_between(0, random_between(0, 1) ? 20 : MODEL_IDS - 1);
    struct row row = {.id = id_of(number)};
    const bool found = table_get(model->table, &row);
    assert_int_equal(found ? version_of(&row) : model->disk[number], model->truth[number]);
    const uint64_t since = model->table->indexed;
    const bool only_reads = !found && random_between(0, 1);
    row = row_of(row.id, only_reads ? model->truth[number] : ++model->truth[number]);
    assert_true(table_is_unchanged(model->table, row.id, since));
    if (only_reads)
        table_cache(model->table, &row, 0);
    else
        table_change(model->table, &row, 1, 0);
    assert_false(table_is_unchanged(model->table, row.id, since));
}

/* Others go on changing the table meanwhile, sometimes by more than a whole lap. */
static void commit_model(struct model *model)
{
    int64_t before[MODEL_IDS];
    memcpy(before, model->truth, sizeof before);
    struct table_walk walk = table_walk(model->table);
    for (int64_t count = random_between(0, 1) * random_between(0, 30000); count > 0; count--)
        change_one(model);
    for (struct row row; table_next_change(&walk, &row);)
        model->disk[number_of(row.id)] = version_of(&row);
    model->table->committed = walk.next;
    for (size_t i = 0; i < MODEL_IDS; i++)
        assert_in_range(model->disk[i], before[i], model->truth[i]);
}

TEST(no_change_is_lost_however_seldom_it_is_committed)
{
    struct model *model = arena_alloc(&scratch, sizeof *model);
    model->table = host_table(host);
    random_seed(1);
    for (int round = 0; round < 12; round++) {
        for (int64_t count = random_between(0, 1) ? 40000 : 100; count > 0; count--)
            change_one(model);
        if (round % 3 == 0)
            table_forget_committed(model->table);
        commit_model(model);
    }
    assert_true(model->table->tail > 10 * (uint64_t)TABLE_WORDS);
}

enum { PAIRS = 50 };

/* Both records of a pair get their next version in one transaction. */
[[noreturn]] static void change_pairs_for_ever(void)
{
    struct host *own = open_host();
    struct record_table *table = host_table(own);
    for (uint64_t pair = 0; table_lock(table, host_member(own), MINUTE);
         pair = (pair + 1) % PAIRS) {
        struct row old = {.id = 2 * pair};
        const int64_t version = table_get(table, &old) ? old.record.expires + 1 : 1;
        const struct row rows[] = {row_of(2 * pair, version), row_of(2 * pair + 1, version)};
        table_change(table, rows, 2, 0);
        table_unlock(table);
    }
    _exit(1);
}

static void await_changes(const struct record_table *table, int64_t words)
{
    for (const uint64_t goal = table->indexed + (uint64_t)words; table->indexed < goal;) {
        struct row row = {.id = (uint64_t)random_between(0, 2 * PAIRS - 1)};
        if (table_get(table, &row))
            version_of(&row);
    }
}

TEST(a_writer_that_is_killed_leaves_whole_transactions_and_no_lock)
{
    struct record_table *table = host_table(host);
    int killed_in_the_lock = 0;
    random_seed(2);
    for (int round = 0; round < 100 || killed_in_the_lock < 20; round++) {
        const pid_t writer = fork();
        if (writer == 0)
            change_pairs_for_ever();
        await_changes(table, random_between(1, 20000));
        kill(writer, SIGKILL);
        waitpid(writer, nullptr, 0);
        killed_in_the_lock += table->lock.holder != 0;
        assert_true(table_lock(table, host_member(host), MINUTE));
        for (uint64_t pair = 0; pair < PAIRS; pair++) {
            struct row rows[] = {{.id = 2 * pair}, {.id = 2 * pair + 1}};
            assert_int_equal(table_get(table, &rows[0]), table_get(table, &rows[1]));
            assert_int_equal(rows[0].record.expires, rows[1].record.expires);
        }
        table_unlock(table);
    }
}

TEST(a_lock_is_taken_from_the_dead_but_not_from_the_living)
{
    struct lock *lock = &host_database(host)->writer;
    struct host *other = open_host();
    assert_true(lock_take(lock, host_member(other), SECOND));
    assert_false(lock_take(lock, host_member(host), 30));
    host_close(other);
    assert_true(lock_take(lock, host_member(host), MINUTE));
}

TEST(a_table_that_was_written_over_starts_again)
{
    struct record_table *table = host_table(host);
    random_seed(3);
    for (size_t i = 0; i < sizeof *table; i++)
        ((uint8_t *)table)[i] = (uint8_t)random_between(0, UINT8_MAX);
    struct row row = row_of(7, 7);
    table_get(table, &(struct row){.id = 7});
    for (struct table_walk walk = table_walk(table); table_next_change(&walk, &(struct row){});) {
    }
    assert_true(table_lock(table, host_member(host), MINUTE));
    table_change(table, &row, 1, 0);
    assert_true(table_get(table, &row) && version_of(&row) == 7);
}

#ifdef __SANITIZE_THREAD__ /* each atomic operation costs it time for every thread */
enum { WAITERS = 100, SLOTS = 4 };
#else
enum { WAITERS = 1024, SLOTS = 4 };
#endif

static atomic_int running, over_the_cap, served;

static struct seating ask_for_slot(uint64_t client)
{
    const struct seat_wish wish = {.client = client,
                                   .wait = MINUTE,
                                   .max_waiting = WAITERS,
                                   .max_waiting_long = WAITERS,
                                   .claim_count = 1,
                                   .claims = {{1, 1, SLOTS, WAITERS}}};
    return slots_enter(host, &wish, 10 * SECOND);
}

static void *wait_and_run(void *thread)
{
    const struct seating seating = ask_for_slot(hash_pair((uintptr_t)thread, 0));
    if (seating.seat == nullptr)
        return nullptr;
    if (++running > SLOTS)
        over_the_cap++;
    served++;
    running--;
    slots_leave(host, seating.seat, 0);
    return nullptr;
}

TEST(the_cap_holds_with_a_full_queue_and_everyone_is_served)
{
    struct seat *first[SLOTS];
    for (int i = 0; i < SLOTS; i++)
        first[i] = ask_for_slot(2).seat;
    pthread_t threads[WAITERS];
    for (int i = 0; i < WAITERS; i++)
        assert_true(thread_start(&threads[i], wait_and_run, &threads[i]));
    for (const int64_t deadline = clock_boot() + MINUTE; slots_crowd(host, 0).waiting < WAITERS;) {
        assert_true(clock_boot() < deadline);
        clock_sleep(10);
    }
    assert_null(ask_for_slot(2).seat);
    assert_int_equal(served, 0);
    for (int i = 0; i < SLOTS; i++)
        slots_leave(host, first[i], 0);
    for (int i = 0; i < WAITERS; i++)
        pthread_join(threads[i], nullptr);
    assert_int_equal(served, WAITERS);
    assert_int_equal(over_the_cap, 0);
}

static struct config *config_with(const char *limit)
{
    return config_of(arena_printf(&scratch, "[store]\npath = %s\ntimeout = 10ms\n[limit]\n%s",
                                  paths.counters, limit));
}

/* Takes SQLite's write lock, as a shell would, or lets it go. */
static sqlite3 *toggle_outage(sqlite3 *holder)
{
    if (holder != nullptr) {
        sqlite3_close(holder);
        return nullptr;
    }
    sqlite3_open(paths.counters, &holder);
    sqlite3_busy_timeout(holder, (int)MINUTE);
    assert_int_equal(sqlite3_exec(holder, "BEGIN IMMEDIATE", nullptr, nullptr, nullptr), SQLITE_OK);
    return holder;
}

static const char *address_of(int64_t number)
{
    return arena_printf(&scratch, "2001:db8:%" PRIx64 ":%" PRIx64 "::1", number >> 16,
                        number & 0xffff);
}

static void restart(struct limiter *process)
{
    store_close(process->store);
    process->store = store_open(&process->config->store, STORE_COMMAND);
}

/* Leaves nothing but what is in SQLite. */
static void recover_and_lose_the_table(struct limiter *process)
{
    store_probe(process->store);
    assert_null(store_problem(process->store, TIER_SQLITE, &scratch));
    store_close(process->store);
    process->store = nullptr;
    assert_int_equal(unlink(paths.shared), 0);
    restart(process);
}

enum { PROCESSES = 3, CLIENTS = 40, LIMIT = 10 };

static void fail_and_recover_at_random(const char *algorithm)
{
    struct config *config = config_with(
        arena_printf(&scratch, "rate = %d/9years\nrefund = 302\nalgorithm = %s", LIMIT, algorithm));
    struct limiter processes[PROCESSES] = {{config}, {config}, {config}};
    for (int i = 0; i < PROCESSES; i++)
        restart(&processes[i]);
    store_probe(processes[0].store);
    int used[CLIENTS] = {};
    int by_tier[TIERS] = {};
    sqlite3 *holder = nullptr;
    for (int step = 0; step < 1000; step++) {
        struct limiter *process = &processes[random_between(0, PROCESSES - 1)];
        const int64_t client = random_between(0, step * CLIENTS / 1000);
        struct decision *decision = visit(process, address_of(client), "/");
        assert_int_equal(passes(decision), used[client] < LIMIT);
        by_tier[store_problem(process->store, TIER_SQLITE, &scratch) ? TIER_MEMORY : TIER_SQLITE]++;
        if (random_between(0, 60) == 0 && (holder = toggle_outage(holder)) == nullptr)
            store_probe(process->store);
        const bool is_refunded = random_between(0, 2) == 0;
        used[client] += passes(decision) && !is_refunded;
        if (passes(decision))
            visit_answer(decision, is_refunded ? 302 : 200, -1);
        if (random_between(0, 50) == 0)
            restart(process);
    }
    assert_true(by_tier[TIER_MEMORY] > 100 && by_tier[TIER_SQLITE] > 100);
    sqlite3_close(holder);
    for (int i = 1; i < PROCESSES; i++)
        store_close(processes[i].store);
    recover_and_lose_the_table(&processes[0]);
    for (int client = 0; client < CLIENTS; client++)
        assert_int_equal(visit_many(&processes[0], address_of(client), LIMIT),
                         LIMIT - used[client]);
    store_close(processes[0].store);
    config_free(config);
}

TEST(a_store_that_fails_and_recovers_allows_exactly_the_limit)
{
    random_seed(4);
    fail_and_recover_at_random("sliding-log");
    fail_and_recover_at_random("fixed-window");
    fail_and_recover_at_random("sliding-counter");
    fail_and_recover_at_random("token-bucket");
}

TEST(a_crawl_during_an_outage_does_not_push_anyone_s_count_out)
{
    struct config *config = config_with("rate = 3/hour");
    struct limiter process = {config, nullptr};
    restart(&process);
    store_probe(process.store);
    sqlite3 *holder = toggle_outage(nullptr);
    assert_int_equal(visit_many(&process, ANN, 2), 2);
    int crawlers_allowed = 0;
    for (int64_t number = 0; number < 120000; number++)
        crawlers_allowed += visit_many(&process, address_of(number), 1);
    assert_in_range(crawlers_allowed, 30000, 80000);
    assert_int_equal(visit_many(&process, ANN, 2), 1);
    toggle_outage(holder);
    recover_and_lose_the_table(&process);
    assert_int_equal(visit_many(&process, ANN, 1), 0);
    assert_int_equal(visit_many(&process, address_of(0), 3), 2);
    store_close(process.store);
    config_free(config);
}

TEST(a_process_that_is_stopped_in_the_table_s_lock_leaves_refusals_and_a_limit)
{
    struct config *config = config_with("rate = 3/hour");
    struct limiter process = {config, nullptr};
    restart(&process);
    assert_int_equal(visit_many(&process, ANN, 4), 3);
    assert_true(table_lock(host_table(host), host_member(host), MINUTE));
    assert_int_equal(visit_many(&process, BOB, 1000), 3);
    assert_int_equal(visit_many(&process, ANN, 1), 0);
    store_probe(process.store);
    assert_contains(store_problem(process.store, TIER_SQLITE, &scratch), "does not finish");
    table_unlock(host_table(host));
    store_probe(process.store);
    assert_null(store_problem(process.store, TIER_SQLITE, &scratch));
    store_close(process.store);
    config_free(config);
}

/* No test can mount NFS, so this program has a statfs of its own. */
static uint32_t file_system = 0xef53;

int statfs(const char *, struct statfs *buf)
{
    buf->f_type = file_system;
    return 0;
}

TEST(a_store_on_nfs_is_refused_and_the_host_still_counts_as_one)
{
    file_system = 0x6969;
    struct config *config = config_with("rate = 3/hour");
    int allowed = 0;
    for (int i = 0; i < 5; i++) {
        const struct limiter process = {config, store_open(&config->store, STORE_ONCE)};
        assert_contains(store_problem(process.store, TIER_SQLITE, &scratch), "on NFS");
        allowed += visit_many(&process, ANN, 1);
        store_close(process.store);
    }
    assert_int_equal(allowed, 3);
    assert_int_not_equal(access(paths.counters, F_OK), 0);
    config_free(config);
    file_system = 0xef53;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(no_change_is_lost_however_seldom_it_is_committed),
        FIXTURE_TEST(a_writer_that_is_killed_leaves_whole_transactions_and_no_lock),
        FIXTURE_TEST(a_lock_is_taken_from_the_dead_but_not_from_the_living),
        FIXTURE_TEST(a_table_that_was_written_over_starts_again),
        FIXTURE_TEST(the_cap_holds_with_a_full_queue_and_everyone_is_served),
        FIXTURE_TEST(a_store_that_fails_and_recovers_allows_exactly_the_limit),
        FIXTURE_TEST(a_crawl_during_an_outage_does_not_push_anyone_s_count_out),
        FIXTURE_TEST(a_process_that_is_stopped_in_the_table_s_lock_leaves_refusals_and_a_limit),
        FIXTURE_TEST(a_store_on_nfs_is_refused_and_the_host_still_counts_as_one),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
