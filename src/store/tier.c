/*
 * Group commit. A thread that finds no leader becomes one: it starts a transaction, runs every
 * job that has queued by then, commits, steps down, and wakes their threads.
 */
#include "store/tier.h"

#include <sched.h>

#include "store/cache.h"
#include "util/log.h"
#include "util/number.h"
#include "util/thread.h"

enum {
    SHORT_PATIENCE = 50,
    /* Yielding pays only while the store is what threads wait for, and not the apps. */
    HOT_PAUSE_US = 20,
    TURNS_BEFORE_SLEEP = 16,
    RETRY_INTERVAL = 1000,
};

static const char *const tier_titles[TIERS] = {"Redis", "the store", "memory"};

enum job_state { JOB_QUEUED, JOB_TAKEN, JOB_DONE, JOB_FAILED };

struct job {
    job_function *run;
    void *context;
    struct job *next;
    _Atomic(enum job_state) state;
    atomic_bool is_nudged; /* the next call is to lead, not to say that it is done */
    sem_t called;
};

static uint64_t stamp_of(const struct tier *tier, uint64_t id)
{
    const uint32_t epoch = tier->shared->counters.generation + (tier->doubts << 16);
    return (uint64_t)epoch << 32 | tier->shared->stamps[id % STAMPS];
}

bool txn_get(struct txn *txn, struct row *row)
{
    struct tier *tier = txn->tier;
    if (txn->mode != TXN_FROM_MEMORY) {
        tier->backend->steps->get(tier->backend, row);
        if (txn->mode == TXN_REMEMBERING)
            cache_keep(tier->cache, row, stamp_of(tier, row->id));
    } else if (txn->is_void || !cache_find(tier->cache, row, stamp_of(tier, row->id))) {
        txn->is_void = true;
        row->stored = false;
    }
    if (row->stored && row->record.expires > txn->at.now)
        return true;
    row->record.expires = 0;
    row->record.size = 0;
    return false;
}

void txn_put(struct txn *txn, struct row *row)
{
    if (txn->mode == TXN_FROM_MEMORY) {
        txn->is_void = true;
        return;
    }
    txn->tier->backend->steps->put(txn->tier->backend, row);
    row->stored = txn->wrote = true;
}

bool txn_is_full(struct txn *txn, uint32_t family)
{
    txn->is_void = txn->mode == TXN_FROM_MEMORY;
    return !txn->is_void && txn->tier->backend->steps->is_full(txn->tier->backend, family);
}

void txn_each_ban(struct txn *txn, row_visitor *visit, void *context)
{
    txn->is_void = txn->mode == TXN_FROM_MEMORY;
    if (!txn->is_void)
        txn->tier->backend->steps->each_ban(txn->tier->backend, visit, context);
}

void tier_fail(struct tier *tier, const char *problem)
{
    struct health *health = &tier->shared->health[tier->name];
    tier->failed_at = clock_boot();
    tier->doubts++;
    tier->down = true;
    int64_t never = 0;
    atomic_compare_exchange_strong(&health->failing_since, &never, clock_wall());
    shared_string_set(&health->problem, problem);
    if (!tier->is_quiet && log_once(tier->shared, LOG_STORE_FAILS, tier->name))
        log_line("%s is failing, so on_error applies: %s", tier_titles[tier->name], problem);
}

/* Only a write shows that it works: a full disk can still be read. */
static void note_success(struct tier *tier)
{
    struct health *health = &tier->shared->health[tier->name];
    if (tier->down)
        tier->down = false;
    if (health->failing_since != 0 && atomic_exchange(&health->failing_since, 0) != 0 &&
        !tier->is_quiet && log_once(tier->shared, LOG_STORE_WORKS, tier->name))
        log_line("%s works again", tier_titles[tier->name]);
}

/* Returns whether any of them wrote. */
static bool run_jobs(struct tier *tier, const struct job *jobs, struct moment at)
{
    bool wrote = false;
    for (const struct job *job = jobs; job != NULL; job = job->next) {
        struct txn txn = {.at = at, .tier = tier, .mode = TXN_LIVE};
        job->run(&txn, job->context);
        if (!txn.wrote && tier->cache != NULL) {
            txn.mode = TXN_REMEMBERING;
            job->run(&txn, job->context);
        }
        wrote = wrote || txn.wrote;
    }
    return wrote;
}

/* Moves all that is queued to the end of `group`. */
static void take_queue(struct tier *tier, struct job **group)
{
    while (*group != NULL)
        group = &(*group)->next;
    pthread_mutex_lock(&tier->lock);
    *group = tier->first;
    for (struct job *job = tier->first; job != NULL; job = job->next)
        atomic_store_explicit(&job->state, JOB_TAKEN, memory_order_relaxed);
    tier->first = NULL;
    tier->last = &tier->first;
    pthread_mutex_unlock(&tier->lock);
}

int64_t tier_patience(const struct tier *tier)
{
    const bool known_failing = tier->shared->health[tier->name].failing_since != 0;
    return known_failing && tier->is_hasty ? min64(tier->timeout, SHORT_PATIENCE) : tier->timeout;
}

static bool commit_group(struct tier *tier, struct job **group)
{
    struct backend *backend = tier->backend;
    const int64_t patience = tier_patience(tier);
    for (int64_t deadline = 0;;) {
        struct moment at;
        const bool begun = backend->steps->begin(backend, patience, &at);
        take_queue(tier, group);
        const bool wrote = begun && run_jobs(tier, *group, at);
        const enum commit_result result = begun ? backend->steps->commit(backend) : COMMIT_FAILED;
        if (result == COMMIT_DONE) {
            if (wrote)
                note_success(tier);
            return true;
        }
        if (deadline == 0)
            deadline = clock_boot() + tier->timeout;
        if (result == COMMIT_FAILED || clock_boot() > deadline) {
            tier_fail(tier, backend->problem);
            return false;
        }
    }
}

/* Whoever comes next leads. In case nobody does, the first in the queue is nudged. */
static void step_down(struct tier *tier)
{
    pthread_mutex_lock(&tier->lock);
    tier->has_leader = false;
    tier->groups++;
    tier->last_group_us = clock_boot_us();
    if (tier->first != NULL && !atomic_exchange(&tier->first->is_nudged, true))
        sem_post(&tier->first->called);
    pthread_mutex_unlock(&tier->lock);
}

static bool lead(struct tier *tier, const struct job *own)
{
    atomic_store_explicit(&tier->is_hot, clock_boot_us() - tier->last_group_us < HOT_PAUSE_US,
                          memory_order_relaxed);
    /* Otherwise one thread commits alone for its whole time slice, while the rest wait to run. */
    if (tier->is_hot && tier->waking > 0)
        sched_yield();
    struct job *group = NULL;
    const bool committed = commit_group(tier, &group);
    if (!committed)
        take_queue(tier, &group);
    step_down(tier);
    while (group != NULL) {
        struct job *job = group;
        group = job->next; /* a job is gone once its thread is woken */
        atomic_store_explicit(&job->state, committed ? JOB_DONE : JOB_FAILED, memory_order_release);
        if (job != own) {
            tier->waking++;
            sem_post(&job->called);
        }
    }
    return committed;
}

static bool step_up(struct tier *tier, struct job *job)
{
    pthread_mutex_lock(&tier->lock);
    job->is_nudged = false;
    const bool leads = !tier->has_leader && job->state == JOB_QUEUED;
    tier->has_leader = tier->has_leader || leads;
    pthread_mutex_unlock(&tier->lock);
    return leads;
}

/* Leaves the queue, unless the job has been taken or the store is getting on. */
static bool give_up(struct tier *tier, struct job *job, uint64_t *progress)
{
    pthread_mutex_lock(&tier->lock);
    const uint64_t now = tier->groups + tier->shared->writer.turns;
    const bool stuck = job->state == JOB_QUEUED && tier->has_leader && now == *progress;
    *progress = now;
    if (stuck) {
        struct job **link = &tier->first;
        while (*link != job)
            link = &(*link)->next;
        *link = job->next;
        if (job->next == NULL)
            tier->last = link;
    }
    pthread_mutex_unlock(&tier->lock);
    if (stuck)
        tier_fail(tier, "it does not answer within the timeout");
    return stuck;
}

/* A commit is usually over sooner than a thread could go to sleep and be woken. */
static bool await_call(const struct tier *tier, struct job *job)
{
    for (int turns = 0; turns < TURNS_BEFORE_SLEEP && tier->is_hot; turns++) {
        if (sem_trywait(&job->called) == 0)
            return true;
        sched_yield();
    }
    return thread_wait(&job->called, tier->timeout);
}

static bool submit(struct tier *tier, job_function *run, void *context)
{
    struct job job = {.run = run, .context = context};
    sem_init(&job.called, 0, 0);
    pthread_mutex_lock(&tier->lock);
    *tier->last = &job;
    tier->last = &job.next;
    bool leads = !tier->has_leader;
    tier->has_leader = true;
    uint64_t progress = tier->groups + tier->shared->writer.turns;
    pthread_mutex_unlock(&tier->lock);

    while (!leads) {
        if (!await_call(tier, &job)) {
            if (give_up(tier, &job, &progress))
                return false;
        } else if (job.is_nudged) {
            leads = step_up(tier, &job);
        } else {
            tier->waking--;
            return job.state == JOB_DONE;
        }
    }
    return lead(tier, &job);
}

static bool run_from_memory(struct tier *tier, job_function *run, void *context)
{
    if (tier->cache == NULL)
        return false;
    struct txn txn = {.at = backend_moment(tier->backend), .tier = tier, .mode = TXN_FROM_MEMORY};
    run(&txn, context);
    return !txn.is_void;
}

bool tier_run(struct tier *tier, job_function *run, void *context)
{
    /* Requests do not wait for a failing store again. The keeper does. */
    const bool skip =
        tier->backend == NULL ||
        (tier->down && (tier->has_keeper || clock_boot() - tier->failed_at < RETRY_INTERVAL));
    if (!skip && (run_from_memory(tier, run, context) || submit(tier, run, context)))
        return true;
    tier->shared->health[tier->name].errors++;
    return false;
}

static void write_something(struct txn *txn, void *context)
{
    (void)context;
    struct row row = {.id = row_id(ROW_PAGE, 0), .record.expires = txn->at.now + 1};
    txn_put(txn, &row);
}

bool tier_probe(struct tier *tier)
{
    return tier->backend != NULL && submit(tier, write_something, NULL);
}

void tier_init(struct tier *tier)
{
    pthread_mutex_init(&tier->lock, NULL);
    tier->last = &tier->first;
    tier->cache = tier->name == TIER_SQLITE ? cache_new() : NULL;
}

void tier_close(struct tier *tier)
{
    if (tier->backend != NULL)
        tier->backend->steps->close(tier->backend);
    cache_free(tier->cache);
}
