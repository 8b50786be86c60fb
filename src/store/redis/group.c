/*
 * A thread that finds no leader becomes one: it runs every job that has queued in one transaction,
 * and then wakes their threads, and the first of those that have come since, to lead next.
 */
#include "store/redis/group.h"

#include <pthread.h>
#include <stdlib.h>

#include "store/redis/redis.h"
#include "util/number.h"

enum { SHORT_PATIENCE = 50, RETRY_INTERVAL = 1000 };

enum waiter_state { WAITER_QUEUED, WAITER_LEADS, WAITER_DONE, WAITER_FAILED };

struct waiter {
    job_function *job;
    void *context;
    struct waiter *next;
    enum waiter_state state;
    pthread_cond_t called;
};

struct redis_group {
    const struct tier *tier;
    struct redis *redis;
    bool is_hasty;
    _Atomic int64_t failed_at; /* 0 while it works for this process */

    pthread_mutex_t lock; /* for the rest */
    bool has_leader;
    struct waiter *first;
    struct waiter **last;
};

static int64_t patience_of(const struct redis_group *group)
{
    const int64_t timeout = group->tier->timeout;
    return group->is_hasty && tier_is_failing(group->tier) ? min64(timeout, SHORT_PATIENCE)
                                                           : timeout;
}

static bool fail(struct redis_group *group)
{
    group->failed_at = clock_boot();
    tier_fail(group->tier, "%s", redis_problem(group->redis));
    return false;
}

static bool commit(struct redis_group *group, const struct waiter *waiters)
{
    const int64_t deadline = clock_boot() + group->tier->timeout;
    enum commit_result result = COMMIT_AGAIN;
    do {
        struct txn *txn = redis_begin(group->redis, patience_of(group));
        if (txn == nullptr)
            return fail(group);
        for (const struct waiter *waiter = waiters; waiter != nullptr; waiter = waiter->next)
            waiter->job(txn, waiter->context);
        result = redis_commit(group->redis);
    } while (result == COMMIT_AGAIN && clock_boot() <= deadline);
    if (result == COMMIT_WROTE) {
        group->failed_at = 0;
        tier_succeed(group->tier);
    }
    return result == COMMIT_WROTE || result == COMMIT_READ || fail(group);
}

static struct waiter *take_queue(struct redis_group *group)
{
    struct waiter *waiters = group->first;
    group->first = nullptr;
    group->last = &group->first;
    return waiters;
}

static void call(struct waiter *waiter, enum waiter_state state)
{
    waiter->state = state;
    pthread_cond_signal(&waiter->called);
}

static void call_all(struct waiter *waiters, enum waiter_state state)
{
    for (struct waiter *waiter = waiters; waiter != nullptr; waiter = waiter->next)
        call(waiter, state);
}

/* With the lock, which it lets go of meanwhile. */
static void lead(struct redis_group *group)
{
    struct waiter *waiters = take_queue(group);
    pthread_mutex_unlock(&group->lock);
    const bool committed = commit(group, waiters);
    pthread_mutex_lock(&group->lock);
    if (!committed)
        call_all(take_queue(group), WAITER_FAILED);
    group->has_leader = group->first != nullptr;
    if (group->has_leader)
        call(group->first, WAITER_LEADS);
    call_all(waiters, committed ? WAITER_DONE : WAITER_FAILED);
}

static bool submit(struct redis_group *group, job_function *job, void *context)
{
    struct waiter own = {.job = job, .context = context, .called = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&group->lock);
    *group->last = &own;
    group->last = &own.next;
    own.state = group->has_leader ? WAITER_QUEUED : WAITER_LEADS;
    group->has_leader = true;
    while (own.state == WAITER_QUEUED)
        pthread_cond_wait(&own.called, &group->lock);
    if (own.state == WAITER_LEADS)
        lead(group);
    pthread_mutex_unlock(&group->lock);
    pthread_cond_destroy(&own.called);
    return own.state == WAITER_DONE;
}

/* Requests do not wait for a failing Redis again. The keeper does. */
bool redis_group_run(struct redis_group *group, job_function *job, void *context)
{
    const int64_t failed_at = group->failed_at;
    const bool is_worth_trying =
        failed_at == 0 || (!group->tier->has_keeper && clock_boot() - failed_at >= RETRY_INTERVAL);
    return is_worth_trying && submit(group, job, context);
}

bool redis_group_is_failing(const struct redis_group *group)
{
    return group->failed_at != 0 || tier_is_failing(group->tier);
}

static void write_something(struct txn *txn, void *)
{
    txn_put(txn, &(struct row){.id = row_id(ROW_SEGMENT, 0), .record.expires = txn->at.now + 1});
}

void redis_group_probe(struct redis_group *group)
{
    if (group->tier->has_keeper)
        submit(group, write_something, nullptr);
    else
        redis_group_run(group, write_something, nullptr);
}

struct redis_group *redis_group_open(const struct tier *tier, const struct redis_settings *settings,
                                     bool is_hasty, uint8_t secret[SECRET_SIZE],
                                     atomic_bool *secret_changed)
{
    struct redis_group *group = alloc_zeroed(1, sizeof *group);
    *group = (struct redis_group){.tier = tier,
                                  .redis = redis_open(settings, secret, secret_changed),
                                  .is_hasty = is_hasty,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .last = &group->first};
    if (!redis_adopt_secret(group->redis, patience_of(group), secret))
        fail(group);
    return group;
}

void redis_group_close(struct redis_group *group)
{
    redis_close(group->redis);
    free(group);
}
