/* One process's way to all that is stored: counters, the registry and the shared page. */
#pragma once

#include "store/registry.h"
#include "store/tier.h"

enum store_use {
    STORE_ONCE,     /* one plain CGI request: no threads, and nothing loaded ahead */
    STORE_COMMAND,  /* the same, but it reports failures by itself */
    STORE_RESIDENT, /* a worker */
};

struct store {
    enum store_use use;
    struct arena arena;
    struct place place;
    struct mapping mapping;
    struct shared *shared;
    struct registry *registry; /* NULL if `problem` */
    struct text problem;       /* why the files could not be opened */
    uint8_t secret[SECRET_SIZE];
    /* Each one stands in when those before it fail, from `first_tier` on. */
    struct tier tiers[TIERS];
    enum tier_name first_tier;
    const struct moment *clock; /* a replay's */
    atomic_bool secret_changed;

    bool has_keeper;
    pthread_t keeper;
    sem_t keeper_called;
    atomic_bool closing;
};

/* Never fails. A store that cannot be opened has a `problem`, and only its memory works. */
struct store *store_open(const struct store_settings *settings, enum store_use use);
/* A store in memory alone, that goes by `*clock`. */
struct store *store_open_private(int64_t max_clients, const struct moment *clock);
void store_close(struct store *store);
/* Whether opening it again might give other files, or better luck. */
bool store_is_stale(const struct store *store);
/* A worker's next store, or NULL if its files cannot be opened now. `old` is left as it is. */
struct store *store_reopen(const struct store *old, const struct store_settings *settings);

/* Runs a job on the first tier alone. False if that failed: see store_problem. */
bool store_run(struct store *store, job_function *run, void *context);
/* Why a tier is failing, for any process on this host, or NULL. */
const char *store_problem(const struct store *store, enum tier_name tier, struct arena *arena);
/* A keyed hash. Clients cannot predict it, so they cannot aim at each other's buckets. */
uint64_t store_hash(const struct store *store, const char *text);
/* The time for notes. */
int64_t store_tick(const struct store *store);
