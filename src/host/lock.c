#include "host/lock.h"

#include <errno.h>

#include "util/clock.h"

#ifdef __SANITIZE_THREAD__ /* it knows only the older call */
#define WAIT_CLOCK                                      CLOCK_REALTIME
#define pthread_mutex_clocklock(mutex, clock, deadline) pthread_mutex_timedlock(mutex, deadline)
#else
#define WAIT_CLOCK CLOCK_MONOTONIC
#endif

/* How long the next in line lets others overtake. The longest wait is this times the processes. */
enum { OVERTAKING_TIME = 1 };

static void init_mutex(pthread_mutex_t *mutex, int protocol)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

static bool acquired(pthread_mutex_t *mutex, int result)
{
    if (result == EOWNERDEAD)
        result = pthread_mutex_consistent(mutex);
    return result == 0;
}

void robust_init(pthread_mutex_t *mutex)
{
    init_mutex(mutex, PTHREAD_PRIO_NONE);
}

bool robust_lock(pthread_mutex_t *mutex, int64_t patience)
{
    const bool was_free = acquired(mutex, pthread_mutex_trylock(mutex));
    if (was_free || patience == 0)
        return was_free;
    const struct timespec deadline = clock_deadline(WAIT_CLOCK, patience);
    return acquired(mutex, pthread_mutex_clocklock(mutex, WAIT_CLOCK, &deadline));
}

void fair_init(struct fair_lock *lock)
{
    robust_init(&lock->held);
    /* A mutex that inherits priority is handed to its first waiter, and cannot be snatched. */
    init_mutex(&lock->line, PTHREAD_PRIO_INHERIT);
    lock->claimed = false;
}

struct waiting {
    const struct fair_lock *lock;
    int64_t patience;
    uint32_t turns;
    int64_t deadline;
};

/* Patience starts again whenever somebody has had a turn. */
static int64_t time_left(struct waiting *waiting)
{
    const int64_t now = clock_boot();
    if (waiting->deadline == 0 || waiting->turns != waiting->lock->turns) {
        waiting->turns = waiting->lock->turns;
        waiting->deadline = now + waiting->patience;
    }
    return waiting->deadline - now;
}

/* Before Linux 5.14 such a mutex can only be timed by the wall clock, so the loop has the say. */
static bool reach_front(struct fair_lock *lock, struct waiting *waiting)
{
    for (int64_t left; (left = time_left(waiting)) > 0;) {
        const struct timespec deadline = clock_deadline(CLOCK_REALTIME, left / 8 + 1);
        if (acquired(&lock->line, pthread_mutex_timedlock(&lock->line, &deadline)))
            return true;
    }
    return false;
}

static bool wait_in_line(struct fair_lock *lock, int64_t patience)
{
    struct waiting waiting = {.lock = lock, .patience = patience};
    if (!reach_front(lock, &waiting))
        return false;
    bool taken = robust_lock(&lock->held, OVERTAKING_TIME);
    lock->claimed = true;
    for (int64_t left; !taken && (left = time_left(&waiting)) > 0;)
        taken = robust_lock(&lock->held, left);
    lock->claimed = false;
    pthread_mutex_unlock(&lock->line);
    return taken;
}

bool fair_lock(struct fair_lock *lock, int64_t patience)
{
    if ((lock->claimed || !robust_lock(&lock->held, 0)) && !wait_in_line(lock, patience))
        return false;
    fair_show_progress(lock);
    return true;
}

void fair_unlock(struct fair_lock *lock)
{
    pthread_mutex_unlock(&lock->held);
}

void fair_show_progress(struct fair_lock *lock)
{
    atomic_store_explicit(&lock->turns, lock->turns + 1, memory_order_relaxed);
}
