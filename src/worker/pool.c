/*
 * Every idle thread waits on one epoll set, which holds the listener and the parked connections:
 * those that are kept open, or whose params have not all come. The last idle thread to take up
 * work starts another, and spare ones leave after a while.
 *
 * Connections are edge-triggered, because half a request stays readable. An event for one that
 * is being served only marks it, and its thread looks again before parking it.
 */
#include "worker/pool.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "gateway/lingering.h"
#include "util/log.h"
#include "util/number.h"
#include "util/thread.h"
#include "worker/peek.h"

enum {
    DESCRIPTORS_WANTED = 16384,
    SPARE_THREADS = 2,
    SPARE_TIME = 5000,
    PARAMS_PATIENCE = 10000,
    /* When stopping, for a connection that has been accepted to bring its request. */
    LAST_CHANCE = 200,
    ACCEPT_PAUSE = 20,
};

enum state { CLOSED, BUSY, BUSY_MARKED, PARKED };

struct connection {
    _Atomic(enum state) state;
    bool is_watched;
    _Atomic int64_t since; /* it was accepted, or last served */
    atomic_bool is_kept;   /* it is between two requests */
};

struct pool {
    const struct listener *listener;
    struct responder responder;
    int epoll;
    int quit; /* an eventfd that sends every thread home */
    atomic_int most_threads;
    atomic_int threads;
    atomic_int idle;
    atomic_bool stopping;
    _Atomic int64_t complained;
    atomic_int open; /* connections */
    atomic_int highest_fd;
    int capacity;
    struct connection *connections; /* by descriptor */
};

static void complain(struct pool *pool, const char *what)
{
    const int64_t now = clock_boot();
    const int error = errno;
    int64_t last = pool->complained;
    if ((last == 0 || now - last > MINUTE) &&
        atomic_compare_exchange_strong(&pool->complained, &last, now))
        log_line("cannot %s: %s", what, strerror(error));
}

static bool watch(const struct pool *pool, int operation, int fd, uint32_t events)
{
    return epoll_ctl(pool->epoll, operation, fd, &(struct epoll_event){events, {.fd = fd}}) == 0;
}

static void unwatch(struct pool *pool, int fd)
{
    if (pool->connections[fd].is_watched)
        pool->connections[fd].is_watched = !watch(pool, EPOLL_CTL_DEL, fd, 0);
}

static bool change_state(struct connection *connection, enum state from, enum state to)
{
    return atomic_compare_exchange_strong(&connection->state, &from, to);
}

static void hang_up(struct pool *pool, int fd)
{
    assert(pool->connections[fd].state == BUSY || pool->connections[fd].state == BUSY_MARKED);
    /* A child that is being spawned shares the descriptor, and would keep it in the set. */
    unwatch(pool, fd);
    pool->connections[fd].state = CLOSED;
    pool->open--;
    close(fd);
}

/* False if something came meanwhile, and the connection is still this thread's. */
static bool park(struct pool *pool, int fd)
{
    struct connection *connection = &pool->connections[fd];
    if (!connection->is_watched &&
        !(connection->is_watched = watch(pool, EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLET))) {
        hang_up(pool, fd);
        return true;
    }
    if (change_state(connection, BUSY, PARKED))
        return true;
    connection->state = BUSY;
    return false;
}

/* Leaves a connection to another thread. Watching it afresh reports what has come already. */
static void hand_over(struct pool *pool, int fd)
{
    do
        unwatch(pool, fd);
    while (!park(pool, fd));
}

/* Returns whether the connection is still open. */
static bool take_request(struct pool *pool, int fd)
{
    struct connection *connection = &pool->connections[fd];
    const enum peeked found = peek_at_socket(fd);
    if (found == PEEKED_PARTIAL && connection->is_kept) {
        connection->since = clock_boot();
        connection->is_kept = false;
    }
    if (found == PEEKED_NOTHING || found == PEEKED_PARTIAL)
        return true;
    if (found == PEEKED_WHOLE) /* or its body would wake others */
        unwatch(pool, fd);
    if ((found == PEEKED_WHOLE || found == PEEKED_WHOLE_NO_BODY) &&
        responder_serve(&pool->responder, fd, found == PEEKED_WHOLE_NO_BODY) && !pool->stopping) {
        connection->since = clock_boot();
        connection->is_kept = true;
        return true;
    }
    hang_up(pool, fd);
    return false;
}

static void serve(struct pool *pool, int fd)
{
    while (take_request(pool, fd) && !park(pool, fd)) {
    }
}

static void wake_connection(struct pool *pool, int fd)
{
    struct connection *connection = &pool->connections[fd];
    while (!change_state(connection, PARKED, BUSY)) {
        if (change_state(connection, BUSY, BUSY_MARKED) || connection->state == CLOSED ||
            connection->state == BUSY_MARKED)
            return;
    }
    serve(pool, fd);
}

/* Returns a connection that is now this thread's, or -1 if none is parked. */
static int take_longest_parked(struct pool *pool)
{
    for (;;) {
        int oldest = -1;
        for (int fd = 0; fd <= pool->highest_fd; fd++) {
            if (pool->connections[fd].state == PARKED &&
                (oldest < 0 || pool->connections[fd].since < pool->connections[oldest].since))
                oldest = fd;
        }
        if (oldest < 0 || change_state(&pool->connections[oldest], PARKED, BUSY))
            return oldest;
    }
}

/* Idle connections must not use up the descriptors that requests need. */
static void make_room(struct pool *pool)
{
    const int fd = take_longest_parked(pool);
    if (fd < 0)
        return;
    const enum peeked found = peek_at_socket(fd);
    if (found != PEEKED_WHOLE && found != PEEKED_WHOLE_NO_BODY)
        hang_up(pool, fd);
    else
        hand_over(pool, fd);
}

/* Returns a connection that is this thread's, or -1. */
static int admit(struct pool *pool)
{
    const int fd = listener_accept(pool->listener);
    if (fd < 0)
        return -1;
    if (fd >= pool->capacity) {
        close(fd);
        errno = EMFILE;
        return -1;
    }
    struct connection *connection = &pool->connections[fd];
    assert(connection->state == CLOSED);
    connection->state = BUSY;
    pool->open++;
    connection->is_watched = false;
    connection->is_kept = false;
    connection->since = clock_boot();
    for (int highest = pool->highest_fd; fd > highest;)
        atomic_compare_exchange_weak(&pool->highest_fd, &highest, fd);
    return fd;
}

static void take_connection(struct pool *pool)
{
    const int fd = admit(pool);
    const bool starved = fd < 0 && errno != EAGAIN && errno != ECONNABORTED;
    if (starved) {
        complain(pool, "accept a connection");
        clock_sleep(ACCEPT_PAUSE);
    }
    if (starved || pool->open > pool->capacity / 4)
        make_room(pool);
    if (!pool->stopping)
        watch(pool, EPOLL_CTL_MOD, pool->listener->fd, EPOLLIN | EPOLLONESHOT);
    if (fd >= 0)
        serve(pool, fd);
}

static void *work(void *argument);

static bool add_thread(struct pool *pool)
{
    if (++pool->threads > pool->most_threads) {
        pool->threads--;
        return false;
    }
    pool->idle++;
    pthread_t thread;
    if (thread_start(&thread, work, pool))
        return pthread_detach(thread) == 0;
    complain(pool, "start another thread");
    pool->idle--;
    pool->threads--;
    return false;
}

static bool is_spare(struct pool *pool)
{
    int idle = pool->idle;
    return idle > SPARE_THREADS && atomic_compare_exchange_strong(&pool->idle, &idle, idle - 1);
}

static void *work(void *argument)
{
    struct pool *pool = argument;
    for (;;) {
        struct epoll_event event;
        const int ready =
            epoll_wait(pool->epoll, &event, 1, pool->idle > SPARE_THREADS ? SPARE_TIME : -1);
        if ((ready == 0 && is_spare(pool)) || (ready > 0 && event.data.fd == pool->quit))
            break;
        if (ready <= 0)
            continue;
        if (--pool->idle == 0)
            add_thread(pool);
        if (event.data.fd == pool->listener->fd)
            take_connection(pool);
        else
            wake_connection(pool, event.data.fd);
        pool->idle++;
    }
    pool->threads--;
    return nullptr;
}

/* A request can need five descriptors, so the usual 1,024 do not go far. */
static int raise_descriptor_limit(void)
{
    struct rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max < DESCRIPTORS_WANTED ? limit.rlim_max : DESCRIPTORS_WANTED;
    setrlimit(RLIMIT_NOFILE, &limit);
    return (int)limit.rlim_cur;
}

struct pool *pool_start(const struct listener *listener, struct responder responder, int threads)
{
    struct pool *pool = alloc_zeroed(1, sizeof *pool);
    pool->listener = listener;
    pool->responder = responder;
    pool->most_threads = threads;
    pool->capacity = raise_descriptor_limit();
    pool->connections = alloc_zeroed((size_t)pool->capacity, sizeof *pool->connections);
    pool->epoll = epoll_create1(EPOLL_CLOEXEC);
    pool->quit = eventfd(0, EFD_CLOEXEC);
    if (watch(pool, EPOLL_CTL_ADD, pool->quit, EPOLLIN) &&
        watch(pool, EPOLL_CTL_ADD, listener->fd, EPOLLIN | EPOLLONESHOT) && add_thread(pool))
        return pool;
    const int error = errno;
    pool_free(pool);
    errno = error;
    return nullptr;
}

/* Slow clients must leave a quarter of the threads, and of the descriptors, to the rest. */
static void keep_threads_free(struct pool *pool)
{
    const bool is_exhausted = pool->idle == 0 && !add_thread(pool);
    const int64_t most =
        min64(is_exhausted ? pool->threads : pool->most_threads, pool->capacity / 4);
    const int64_t excess = pool->threads - pool->idle - most * 3 / 4;
    if (excess > 0)
        lingering_dismiss((int)excess);
}

void pool_tend(struct pool *pool, int threads)
{
    pool->most_threads = threads;
    keep_threads_free(pool);
    /* While every thread is busy, a parked connection may only be waiting for one. */
    const int64_t now = clock_boot();
    for (int fd = 0; fd <= pool->highest_fd && pool->idle > 0; fd++) {
        struct connection *connection = &pool->connections[fd];
        if (connection->state == PARKED && !connection->is_kept &&
            now - connection->since > PARAMS_PATIENCE && change_state(connection, PARKED, BUSY))
            hang_up(pool, fd);
    }
}

void pool_stop(struct pool *pool)
{
    pool->stopping = true;
    watch(pool, EPOLL_CTL_DEL, pool->listener->fd, 0);
    /* What is queued on an inherited socket waits for the next worker. On our own it is lost. */
    for (int fd; pool->listener->is_own && (fd = admit(pool)) >= 0;)
        hand_over(pool, fd);
}

bool pool_is_idle(struct pool *pool)
{
    const int64_t now = clock_boot();
    for (int fd = 0; fd <= pool->highest_fd; fd++) {
        const struct connection *connection = &pool->connections[fd];
        const enum state state = connection->state;
        if (state == PARKED ? !connection->is_kept && now - connection->since < LAST_CHANCE
                            : state != CLOSED)
            return false;
    }
    return pool->idle == pool->threads;
}

void pool_free(struct pool *pool)
{
    eventfd_write(pool->quit, 1);
    while (pool->threads > 0)
        clock_sleep(1);
    for (int fd = 0; fd <= pool->highest_fd; fd++) {
        if (pool->connections[fd].state == PARKED)
            close(fd);
    }
    close(pool->epoll);
    close(pool->quit);
    free(pool->connections);
    free(pool);
}
