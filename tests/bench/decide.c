/*
 * Times decisions, by fcgilimit or by a script in Redis. The callers, their sequence of clients
 * and the timing are all here, and so are the same for both. Prints one line of JSON.
 */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "side.h"
#include "util/alloc.h"
#include "util/clock.h"
#include "util/number.h"

enum { CALLERS_MAX = 1024, FLOODERS = 16, FLOODER_QUOTA_MAX = 100000, ADDRESS_SIZE = 16 };

static const char usage[] =
    "usage: decide --config FILE [OPTION...]\n"
    "       decide --redis SOCKET --sha SHA1 --amount N --window MS [OPTION...]\n"
    "  --threads N     callers in each process (1)\n"
    "  --processes N   (1)\n"
    "  --seconds S     how long to measure (1)\n"
    "  --warm-up S     how long to run before that (0.2)\n"
    "  --clients N     picked at random; 0 for a new one in each request (10000)\n"
    "  --skip-fill     do not start with one request from each client\n"
    "  --flood N       N% of requests are from 16 more clients, who have used up their limit\n"
    "With --config only:\n"
    "  --sections N    spread the clients over the paths /app/s0/p0 to /app/s(N-1)/p4\n"
    "  --keys N        send API keys, out of bench-key-0 to bench-key-(N-1)\n"
    "  --cancel N      give back what N% of the clients are charged, as when the queue is full\n"
    "  --history N     first give client 0 a sliding log of N entries, 1 ms apart\n";

struct tally {
    int64_t decisions;
    int64_t allowed;
    int64_t longest_us;
};

/* Shared by all the processes. */
struct board {
    pthread_barrier_t ready;
    _Atomic int64_t start_us;
    struct tally tallies[CALLERS_MAX];
};

struct caller {
    pthread_t thread;
    int64_t number;
    uint64_t random;
    int64_t newcomers;
    void *connection;
};

static struct options options = {
    .threads = 1, .processes = 1, .duration = SECOND, .warm_up = 200, .clients = 10000};
static const struct side *side;
static struct board *board;

static int64_t caller_count(void)
{
    return options.threads * options.processes;
}

static int64_t random_below(struct caller *caller, int64_t bound)
{
    caller->random = caller->random * UINT64_C(6364136223846793005) + 1;
    return (int64_t)((caller->random >> 32) * (uint64_t)bound >> 32);
}

static int64_t next_client(struct caller *caller)
{
    if (options.flood > 0 && random_below(caller, 100) < options.flood)
        return options.clients + random_below(caller, FLOODERS);
    if (options.clients == 0)
        return caller->newcomers++ * caller_count() + caller->number;
    return random_below(caller, options.clients);
}

/* Client 0 is 10.0.0.0. This is in the timed loop, so it does without printf. */
static struct caller_request request_of(int64_t client, char address[ADDRESS_SIZE])
{
    const uint32_t bits = (UINT32_C(10) << 24) + (uint32_t)client;
    char *next = address;
    for (int shift = 24; shift >= 0; shift -= 8) {
        const uint32_t octet = bits >> shift & 0xff;
        for (uint32_t unit = octet > 99 ? 100 : octet > 9 ? 10 : 1; unit > 0; unit /= 10)
            *next++ = (char)('0' + octet / unit % 10);
        *next++ = shift > 0 ? '.' : '\0';
    }
    return (struct caller_request){(uint32_t)client, address};
}

static bool ask(struct caller *caller, int64_t client)
{
    char address[ADDRESS_SIZE];
    const struct caller_request request = request_of(client, address);
    return side->allows(caller->connection, &request);
}

static void fill(struct caller *caller)
{
    for (int64_t i = caller->number; i < options.clients && !options.skip_fill; i += caller_count())
        ask(caller, i);
    for (int64_t i = caller->number; i < FLOODERS && options.flood > 0; i += caller_count()) {
        for (int used = 0; ask(caller, options.clients + i); used++) {
            if (used == FLOODER_QUOTA_MAX)
                errx(1, "--flood needs a limit that is soon used up");
        }
    }
}

/* A wait counts if any of it is in the measured time, so a caller that starves is seen. */
static struct tally measure(struct caller *caller, int64_t start_us)
{
    const int64_t end_us = start_us + options.duration * 1000;
    struct tally tally = {};
    for (int64_t before = clock_boot_us(), after = 0; before < end_us; before = after) {
        const bool allowed = ask(caller, next_client(caller));
        after = clock_boot_us();
        if (after < start_us)
            continue;
        tally.longest_us = max64(tally.longest_us, after - before);
        tally.decisions += after < end_us;
        tally.allowed += after < end_us && allowed;
    }
    return tally;
}

static void *call(void *argument)
{
    struct caller *caller = argument;
    caller->connection = side->connect();
    fill(caller);
    pthread_barrier_wait(&board->ready);
    int64_t unset = 0;
    atomic_compare_exchange_strong(&board->start_us, &unset,
                                   clock_boot_us() + options.warm_up * 1000);
    board->tallies[caller->number] = measure(caller, board->start_us);
    side->disconnect(caller->connection);
    return nullptr;
}

static void run_process(int64_t process)
{
    side->open(&options);
    if (options.history > 0) {
        char address[ADDRESS_SIZE];
        const struct caller_request request = request_of(0, address);
        ours_write_history(&request);
    }
    struct caller *callers = alloc_zeroed((size_t)options.threads, sizeof *callers);
    for (int64_t i = 0; i < options.threads; i++) {
        callers[i].number = process * options.threads + i;
        callers[i].random = (uint64_t)(callers[i].number + 1) * UINT64_C(0x9e3779b97f4a7c15);
        if (pthread_create(&callers[i].thread, nullptr, call, &callers[i]) != 0)
            errx(1, "cannot start a thread");
    }
    for (int64_t i = 0; i < options.threads; i++)
        pthread_join(callers[i].thread, nullptr);
    free(callers);
    side->close();
}

static void run_processes(void)
{
    for (int64_t process = 0; process < options.processes; process++) {
        const pid_t child = fork();
        if (child < 0)
            err(1, "fork");
        if (child > 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* or it would wait for ever for one that failed */
        run_process(process);
        exit(0);
    }
    for (int status = 0; wait(&status) > 0;) {
        if (status != 0)
            errx(1, "a process failed");
    }
}

static void open_board(void)
{
    board = mmap(nullptr, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
        err(1, "mmap");
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->ready, &shared, (unsigned)caller_count());
}

static void report(void)
{
    struct tally all = {};
    for (int64_t i = 0; i < caller_count(); i++) {
        all.decisions += board->tallies[i].decisions;
        all.allowed += board->tallies[i].allowed;
        all.longest_us = max64(all.longest_us, board->tallies[i].longest_us);
    }
    printf("{\"per_second\": %" PRId64 ", \"allowed\": %.6f, \"longest_ms\": %.1f}\n",
           all.decisions * SECOND / max64(options.duration, 1),
           (double)all.allowed / (double)max64(all.decisions, 1), (double)all.longest_us / 1000);
}

[[noreturn]] static void misused(void)
{
    fputs(usage, stderr);
    exit(EX_USAGE);
}

static int64_t read_number(const char *text, int64_t scale)
{
    char *end = nullptr;
    const double number = strtod(text, &end);
    if (end == text || *end != '\0' || !(number >= 0 && number <= 1e9))
        misused();
    return (int64_t)(number * (double)scale);
}

static void read_options(int argc, char **argv)
{
    static const struct {
        const char *name;
        const char **text;
        int64_t *number;
        int64_t scale;
    } table[] = {
        {"config", &options.config},
        {"redis", &options.script.socket},
        {"sha", &options.script.sha},
        {"amount", &options.script.amount},
        {"window", &options.script.window},
        {"threads", nullptr, &options.threads, 1},
        {"processes", nullptr, &options.processes, 1},
        {"seconds", nullptr, &options.duration, SECOND},
        {"warm-up", nullptr, &options.warm_up, SECOND},
        {"clients", nullptr, &options.clients, 1},
        {"flood", nullptr, &options.flood, 1},
        {"sections", nullptr, &options.sections, 1},
        {"keys", nullptr, &options.keys, 1},
        {"cancel", nullptr, &options.cancel, 1},
        {"history", nullptr, &options.history, 1},
    };
    struct option known[COUNT_OF(table) + 2] = {[COUNT_OF(table)] = {"skip-fill", .val = 's'}};
    for (size_t i = 0; i < COUNT_OF(table); i++)
        known[i] = (struct option){table[i].name, required_argument, nullptr, 'v'};
    for (int kind = 0, i = 0; (kind = getopt_long(argc, argv, "", known, &i)) != -1;) {
        if (kind == 's')
            options.skip_fill = true;
        else if (kind != 'v')
            misused();
        else if (table[i].text != nullptr)
            *table[i].text = optarg;
        else
            *table[i].number = read_number(optarg, table[i].scale);
    }
}

static bool options_agree(void)
{
    const struct script *script = &options.script;
    if (caller_count() < 1 || caller_count() > CALLERS_MAX ||
        (options.history > 0 && options.processes > 1))
        return false;
    if (options.config != nullptr)
        return script->socket == nullptr;
    return script->socket != nullptr && script->sha != nullptr && script->amount != nullptr &&
           script->window != nullptr &&
           options.sections + options.keys + options.cancel + options.history == 0;
}

int main(int argc, char **argv)
{
    read_options(argc, argv);
    if (optind < argc || !options_agree())
        misused();
    side = options.config != nullptr ? &side_ours : &side_redis;
    open_board();
    if (options.processes > 1)
        run_processes();
    else
        run_process(0);
    report();
    return 0;
}
