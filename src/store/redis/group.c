/*
 * A thread queues its job. Whoever gets the lock runs all that have queued in one transaction, so
 * the others need no turn of their own.
 */
#include "store/redis/group.h"

#include <stdlib.h>

#include "store/redis/redis.h"
#include "util/number.h"

enum { SHORT_PATIENCE = 50, RETRY_INTERVAL = 1000 };

enum waiter_state { WAITER_QUEUED, WAITER_FAILED, WAITER_DONE };

struct waiter {
    job_function *job;
    void *context;
    struct waiter *next;
    _Atomic uint64_t state;
};

struct redis_group {
    const struct tier *tier;
    struct redis *redis;
    bool is_hasty;
    _Atomic int64_t failed_at; /* 0 while it works for this process */
    _Atomic(struct waiter *) queue;
    struct pace pace;
    struct lock lock; /* for `redis` */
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

static void tell_all(struct waiter *waiters, enum waiter_state state)
{
    while (waiters != nullptr) {
        struct waiter *waiter = waiters;
        waiters = waiter->next; /* a waiter is gone once it has been told */
        waiter->state = state;
    }
}

static void run_queue(struct redis_group *group)
{
    pace_begin_round(&group->pace);
    struct waiter *waiters = atomic_exchange(&group->queue, nullptr);
    const bool committed = commit(group, waiters);
    if (!committed) /* those who waited behind a failure do not each meet it again */
        tell_all(atomic_exchange(&group->queue, nullptr), WAITER_FAILED);
    tell_all(waiters, committed ? WAITER_DONE : WAITER_FAILED);
    pace_note_work(&group->pace);
}

static bool submit(struct redis_group *group, job_function *job, void *context)
{
    static const struct member sole_member = {.fd = -1, .token = 1};
    struct waiter own = {.job = job, .context = context, .next = group->queue};
    while (!atomic_compare_exchange_weak(&group->queue, &own.next, &own))
        continue;
    pace_let_others_join(&group->pace, &group->lock, &own.state, WAITER_FAILED);
    /* The holder's own patience with Redis bounds the wait. */
    if (lock_take_unless(&group->lock, &sole_member, INT64_MAX, &own.state, WAITER_FAILED)) {
        if (own.state == WAITER_QUEUED)
            run_queue(group);
        lock_release(&group->lock);
    }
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
    *group = (struct redis_group){
        .tier = tier, .redis = redis_open(settings, secret, secret_changed), .is_hasty = is_hasty};
    if (!redis_adopt_secret(group->redis, patience_of(group), secret))
        fail(group);
    return group;
}

void redis_group_close(struct redis_group *group)
{
    redis_close(group->redis);
    free(group);
}
