/* One process's way to all that is stored: counters, the registry and the host's shared memory. */
#pragma once

#include <pthread.h>

#include "registry/registry.h"
#include "store/on_table.h"

enum store_use {
    STORE_ONCE,     /* one plain CGI request: no threads, and nothing loaded ahead */
    STORE_COMMAND,  /* the same, but it reports failures by itself */
    STORE_TAKE,     /* a command that counts */
    STORE_RESIDENT, /* a worker */
};

enum store_result {
    STORE_COMMITTED,
    STORE_UNCOMMITTED, /* SQLite failed, but what the job did counts, as on TIER_MEMORY */
    STORE_FAILED,      /* the job had no effect */
};

struct store {
    struct arena arena;
    struct store_paths paths;
    struct host *host;
    struct registry *registry; /* nullptr if it could not be opened */
    struct text problem;       /* why this process cannot write to the files */
    int64_t next_retry;
    uint8_t secret[SECRET_SIZE];
    const struct moment *clock; /* a replay's */

    /* Each tier stands in when those before it fail. */
    enum tier_name first_tier;
    struct tier tiers[TIER_MEMORY];
    struct redis_group *redis;
    struct table_settings table;
    struct memory *memory;
    atomic_bool secret_changed;

    bool has_keeper;
    pthread_t keeper;
    sem_t keeper_called;
    atomic_bool closing;
};

/* Never fails. A store that cannot be opened has a `problem`, and only TIER_MEMORY works. */
struct store *store_open(const struct store_settings *settings, enum store_use use);
/* A store in memory alone, that goes by `*clock`. */
struct store *store_open_private(int64_t max_clients, const struct moment *clock);
/* False, and a `problem`, if the store would be refused. Creates nothing. */
bool store_check(const struct store_paths *paths, struct text *problem);
void store_close(struct store *store);
/* Whether opening it again might give other files, or better luck. */
bool store_is_stale(struct store *store);
/* A worker's next store, which carries on from `old`. nullptr if it would be no better. */
struct store *store_reopen(const struct store *old, const struct store_settings *settings);

/* Runs a job on one tier. TIER_MEMORY is the host's table, with no wait for a commit. */
enum store_result store_run_on(struct store *store, enum tier_name tier, job_function *job,
                               void *context);
/* Runs a job that amends what an earlier one did on `tier`. False if it had no effect. */
bool store_amend(struct store *store, enum tier_name tier, job_function *job, void *context);
/* The same, but it may leave the commit to the next request or the keeper. It counts at once. */
bool store_give_back(struct store *store, enum tier_name tier, job_function *job, void *context);
/* As store_amend, on the first tier. If it is false, see store_problem. */
bool store_run(struct store *store, job_function *job, void *context);
/* Tries a write on each tier, so that store_problem is up to date. */
void store_probe(struct store *store);
int64_t store_errors(const struct store *store, enum tier_name tier);
/* How many buckets count against this family's `max_clients`. */
int64_t store_buckets(const struct store *store, uint32_t family);
/* Why a tier is failing, for any process on this host, or nullptr. */
const char *store_problem(const struct store *store, enum tier_name tier, struct arena *arena);
/* A keyed hash. Clients cannot predict it, so they cannot aim at each other's buckets. */
uint64_t store_hash(const struct store *store, const char *text);
/* The time for recent counts. */
int64_t store_tick(const struct store *store);
