/*
 * The mapped file that a host's processes share. It holds only what may be lost: no request is
 * ever allowed on its word.
 *
 * Every process that has it mapped holds a shared flock on it. So one that can get an exclusive
 * flock is alone, after a reboot or a crash or a quiet night, and starts the locks afresh.
 */
#pragma once

#include <semaphore.h>

#include "store/census.h"
#include "store/notes.h"
#include "store/place.h"
#include "store/stats.h"
#include "store/top.h"
#include "util/clock.h"

enum { SEATS_MAX = 2048, SEAT_CLAIMS_MAX = 16, STAMPS = 1 << 16 };

enum seat_state { SEAT_FREE, SEAT_DELAYED, SEAT_QUEUED, SEAT_RUNNING, SEAT_DROPPED };

/* A request that waits, or runs under `concurrent`. See limiter/slots.c. */
struct seat {
    pthread_mutex_t occupant; /* held by the request's thread, so its death shows */
    sem_t called;
    _Atomic uint32_t state;
    uint32_t rank; /* the lowest goes first */
    uint64_t ticket;
    uint64_t client;
    uint32_t claim_count;
    struct claim {
        uint64_t pool;
        uint64_t limit; /* its name_id, on the one claim that stands for the limit */
        uint32_t slots;
        uint32_t queue;
    } claims[SEAT_CLAIMS_MAX];
};

struct seats {
    pthread_mutex_t lock;
    uint32_t ready; /* how many have been initialised */
    uint64_t tickets;
    struct seat seats[SEATS_MAX];
};

/* Guarded by the writer lock. */
struct counters_state {
    uint64_t files[3];           /* the identities of the database and its two side files */
    _Atomic uint32_t generation; /* changes when they do */
    bool census_taken;
    int64_t sweep_from;
    int64_t sweep_credit;
    int64_t clock_saved;
    int64_t checkpoint_due; /* in frames */
};

enum tier_name { TIER_REDIS, TIER_SQLITE, TIER_MEMORY, TIERS };

struct health {
    _Atomic int64_t failing_since; /* by the wall clock; 0 while it works */
    _Atomic uint64_t errors;
    struct blurb problem;
};

struct shared {
    _Atomic uint64_t magic;
    char boot_id[BOOT_ID_SIZE];
    struct fair_lock writer;
    struct counters_state counters;
    _Atomic uint32_t registry_changes;
    struct health health[TIERS];
    struct census census;
    /* A write to a record first changes the stamp that its id falls on. See cache.h. */
    _Atomic uint32_t stamps[STAMPS];
    struct notes refusals; /* runs of them, and those that count towards a ban */
    struct notes logged;
    struct notes asked;   /* requests that a server may ask about again */
    struct notes reloads; /* browsers whose refusal page has reloaded itself */
    struct seats seats;
    struct top heaviest;
    struct top most_refused;
    struct stats stats;
};

struct mapping {
    struct shared *shared;
    int fd; /* -1 if this process has a page of its own */
    uint64_t identity;
    bool was_alone;
};

/* False sets errno. */
bool shared_open(const struct place *place, int64_t patience, struct mapping *mapping);
/* A page that nobody else sees, for when there is no file. */
void shared_open_private(struct mapping *mapping);
/* Whether the file has been removed, replaced or overwritten. */
bool shared_is_stale(const struct place *place, const struct mapping *mapping);
void shared_close(struct mapping *mapping);

/* True once a minute for each `id`, on the whole host: for lines that must not flood the log. */
bool shared_may_log(struct shared *shared, uint64_t id);
