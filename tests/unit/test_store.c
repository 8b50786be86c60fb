/*
 * What every store must do. The suite runs once for each `struct store_kind`: to add a kind, give
 * it a function that opens a store, and a line in main.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "visit.h"

enum { WORKERS = 4, REQUESTS_EACH = 50, MAX_CLIENTS = 1000 };

struct store_kind {
    /* Each test has a new folder, and expects an empty store the first time that it opens one. */
    struct store *(*open)(const char *folder);
    bool is_shared; /* opening it again, in any process, gives the same counters */
};

static const struct store_kind *kind;
static const char *folder;
static struct config *config;
static struct limiter limiter;

static struct store *open_memory(const char *)
{
    return store_open_private(MAX_CLIENTS, nullptr);
}

static struct store *open_sqlite(const char *where)
{
    const struct store_settings settings = {.config_id = 1,
                                            .path = arena_printf(&scratch, "%s/state.db", where),
                                            .timeout = MINUTE,
                                            .max_clients = MAX_CLIENTS};
    return store_open(&settings, STORE_RESIDENT);
}

static const char *redis_socket;
static int tests_begun;

static struct store *open_redis(const char *where)
{
    const struct store_settings settings = {
        .config_id = 1,
        .path = arena_printf(&scratch, "%s/state.db", where),
        .timeout = MINUTE,
        .max_clients = MAX_CLIENTS,
        .redis = {.url = redis_socket, .socket = redis_socket, .database = tests_begun % 16}};
    struct store *store = store_open(&settings, STORE_RESIDENT);
    assert_int_equal(store->first_tier, TIER_REDIS);
    return store;
}

/* Returns its process id once it listens, or 0 if there is no such program. */
static pid_t start_redis(const char *where)
{
    redis_socket = arena_printf(&scratch, "%s/redis.sock", where);
    const pid_t server = fork();
    if (server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp("redis-server", "redis-server", "--port", "0", "--unixsocket", redis_socket, "--dir",
               where, "--save", "", "--logfile", "log", nullptr);
        _exit(1);
    }
    while (access(redis_socket, F_OK) != 0) {
        if (waitpid(server, nullptr, WNOHANG) != 0)
            return 0;
        clock_sleep(10);
    }
    return server;
}

static int set_up(void **)
{
    tests_begun++;
    folder = folder_make();
    config = config_of("[store]\non_error = deny\n[limit]\nrate = 60/hour\nrefund = 302");
    limiter = (struct limiter){config, kind->open(folder)};
    return 0;
}

static int tear_down(void **)
{
    store_close(limiter.store);
    config_free(config);
    folder_remove(folder);
    return 0;
}

struct errand {
    struct row row;
    int64_t lifetime;
    bool found;
};

static void get_row(struct txn *txn, void *context)
{
    struct errand *errand = context;
    errand->found = txn_get(txn, &errand->row);
}

static void put_row(struct txn *txn, void *context)
{
    const struct errand *errand = context;
    struct row row = {.id = errand->row.id, .family = errand->row.family};
    txn_get(txn, &row);
    row.record = errand->row.record;
    row.record.expires = txn->at.now + errand->lifetime;
    txn_put(txn, &row);
}

static void put(struct row row, int64_t lifetime)
{
    assert_true(store_run(limiter.store, put_row, &(struct errand){row, lifetime}));
}

static struct errand get(uint64_t id)
{
    struct errand errand = {.row.id = id};
    assert_true(store_run(limiter.store, get_row, &errand));
    return errand;
}

TEST(a_record_comes_back_byte_for_byte)
{
    static const uint16_t sizes[] = {RECORD_MAX, 0, 1};
    struct row row = {.id = row_id(ROW_TRUST, UINT64_MAX)};
    for (size_t i = 0; i < RECORD_MAX; i++)
        row.record.bytes[i] = (uint8_t)i;
    assert_false(get(row.id).found);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        row.record.size = sizes[i];
        put(row, HOUR);
        const struct errand got = get(row.id);
        assert_true(got.found && got.row.record.size == sizes[i]);
        assert_memory_equal(got.row.record.bytes, row.record.bytes, sizes[i]);
    }
    put(row, 0);
    assert_false(get(row.id).found);
}

static void count_row(const struct row *row, void *context)
{
    *(int *)context += row->record.size;
}

static void count_bans(struct txn *txn, void *context)
{
    *(int *)context = 0;
    txn_each_ban(txn, count_row, context);
}

TEST(only_bans_in_force_are_listed)
{
    put((struct row){row_id(ROW_BAN, 0), .record.size = 1}, HOUR);
    put((struct row){row_id(ROW_BAN, UINT64_MAX), .record.size = 2}, HOUR);
    put((struct row){row_id(ROW_BAN, UINT32_MAX), .record.size = 4}, 0);
    put((struct row){row_id(ROW_TRUST, 0), .record.size = 8}, HOUR);
    int sum = 0;
    assert_true(store_run(limiter.store, count_bans, &sum));
    assert_int_equal(sum, 3);
}

static void ask_if_full(struct txn *txn, void *context)
{
    struct errand *errand = context;
    errand->found = txn_is_full(txn, errand->row.family);
}

static bool is_full(uint32_t family)
{
    struct errand errand = {.row.family = family};
    assert_true(store_run(limiter.store, ask_if_full, &errand));
    return errand.found;
}

TEST(a_family_is_full_at_max_clients_and_expired_rows_leave_it)
{
    for (uint64_t i = 0; i < MAX_CLIENTS; i++) {
        assert_false(is_full(1));
        put((struct row){row_id(ROW_BUCKET, hash_pair(1, i)), .family = 1}, HOUR);
        put((struct row){row_id(ROW_BUCKET, hash_pair(1, 0)), .family = 1}, HOUR);
        put((struct row){row_id(ROW_BUCKET, hash_pair(2, i)), .family = 2}, 0);
    }
    assert_int_equal(is_full(1), kind->open != open_redis); /* it has a memory limit of its own */
    assert_false(is_full(2));
}

static void *send_requests(void *passed)
{
    *(int *)passed = visit_many(&limiter, ANN, REQUESTS_EACH);
    return nullptr;
}

static int passed_in_threads(void)
{
    pthread_t threads[WORKERS];
    int passed[WORKERS];
    int sum = 0;
    for (int i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, send_requests, &passed[i]), 0);
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(threads[i], nullptr);
        sum += passed[i];
    }
    return sum;
}

TEST(threads_allow_exactly_the_limit)
{
    assert_int_equal(passed_in_threads(), 60);
}

/* Neither threads nor SQLite's connections survive a fork, so the store is closed first. */
static void close_for_fork(void)
{
    store_close(limiter.store);
    limiter.store = nullptr;
}

static int status_of(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(processes_allow_exactly_the_limit_and_a_restart_forgets_nothing)
{
    close_for_fork();
    int gate[2];
    assert_int_equal(pipe(gate), 0);
    pid_t children[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        if ((children[i] = fork()) != 0)
            continue;
        close(gate[1]);
        limiter.store = kind->open(folder);
        _exit(read(gate[0], &(char){}, 1) == 0 ? passed_in_threads() : UINT8_MAX);
    }
    close(gate[0]);
    close(gate[1]);
    int passed = 0;
    for (int i = 0; i < WORKERS; i++)
        passed += status_of(children[i]);
    assert_int_equal(passed, 60);
    limiter.store = kind->open(folder);
    assert_int_equal(visit(&limiter, ANN, "/")->refuser->refusal, REFUSED_RATE);
}

/* Takes on 't', gives that back on 'g', and otherwise resets. Echoes each order when it is done. */
static void obey(int line)
{
    limiter.store = kind->open(folder);
    struct decision *last = nullptr;
    for (char order; read(line, &order, 1) == 1;) {
        if (order == 't')
            last = visit(&limiter, ANN, "/");
        else if (order == 'g')
            visit_answer(last, 302, -1);
        else
            visit_reset(&limiter, ANN);
        if (write(line, &order, 1) != 1)
            break;
    }
    _exit(0);
}

static void tell(int line, char order)
{
    assert_true(write(line, &order, 1) == 1 && read(line, &order, 1) == 1);
}

/* Asks twice, so that the second answer may be a remembered one. */
static void check_remaining(int64_t expected)
{
    for (int i = 0; i < 2; i++) {
        const struct decision peek =
            limiter_decide(&limiter, request_with(PARAMS("REMOTE_ADDR=192.0.2.1")), DECIDE_PEEK);
        assert_int_equal(remaining(&peek), expected);
        assert_int_equal(passes(&peek), expected > 0);
    }
}

TEST(what_another_process_does_shows_at_once)
{
    close_for_fork();
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    const pid_t child = fork();
    close(ends[child == 0 ? 0 : 1]);
    if (child == 0)
        obey(ends[1]);
    limiter.store = kind->open(folder);
    assert_int_equal(visit_many(&limiter, ANN, 59), 59);
    check_remaining(1);
    tell(ends[0], 't');
    check_remaining(0);
    assert_int_equal(visit_many(&limiter, ANN, 3), 0);
    tell(ends[0], 'g');
    assert_int_equal(visit_many(&limiter, ANN, 3), 1);
    tell(ends[0], 'r');
    check_remaining(60);
    close(ends[0]);
    assert_int_equal(status_of(child), 0);
}

static int run_suite(const char *name, const struct store_kind *chosen)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_record_comes_back_byte_for_byte),
        FIXTURE_TEST(only_bans_in_force_are_listed),
        FIXTURE_TEST(a_family_is_full_at_max_clients_and_expired_rows_leave_it),
        FIXTURE_TEST(threads_allow_exactly_the_limit),
    };
    const struct CMUnitTest shared_tests[] = {
        FIXTURE_TEST(processes_allow_exactly_the_limit_and_a_restart_forgets_nothing),
        FIXTURE_TEST(what_another_process_does_shows_at_once),
    };
    kind = chosen;
    print_message("The store is %s.\n", name);
    return cmocka_run_group_tests_name(name, tests, nullptr, nullptr) +
           (kind->is_shared ? cmocka_run_group_tests_name(name, shared_tests, nullptr, nullptr)
                            : 0);
}

static int run_suite_on_redis(void)
{
    static const struct store_kind redis = {open_redis, .is_shared = true};
    const char *where = folder_make();
    const pid_t server = HAVE_HIREDIS ? start_redis(where) : 0;
    int failed = getenv("CI") != nullptr;
    if (server != 0) {
        failed = run_suite("Redis", &redis);
        kill(server, SIGKILL);
        waitpid(server, nullptr, 0);
    } else {
        print_message("Redis is not tested, for want of hiredis or of redis-server.\n");
    }
    folder_remove(where);
    return failed;
}

int main(void)
{
    static const struct store_kind memory = {open_memory};
    static const struct store_kind sqlite = {open_sqlite, .is_shared = true};
    int failed = run_suite("memory", &memory);
    failed += run_suite("SQLite", &sqlite);
    return failed + run_suite_on_redis();
}
