/*
 * The mapped file that a host's processes share. It holds only what may be lost: no request is
 * ever allowed on its word.
 *
 * Every process that has it mapped holds a shared flock on it. So one that can get an exclusive
 * flock is alone, after a reboot or a crash or a quiet night, and starts the locks afresh.
 */
#pragma once

#include <semaphore.h>

#include "host/bucket_counts.h"
#include "host/recent_counts.h"
#include "host/stats.h"
#include "host/store_paths.h"
#include "host/top.h"
#include "util/clock.h"

enum { SEATS_MAX = 2048, SEAT_CLAIMS_MAX = 16, STAMPS = 1 << 16 };

enum seat_state { SEAT_FREE, SEAT_DELAYED, SEAT_QUEUED, SEAT_RUNNING, SEAT_DROPPED };

/* A request that waits, or runs under `concurrent`. See queue/slots.c. */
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
    struct shared_string problem;
};

struct host {
    _Atomic uint64_t magic;
    char boot_id[BOOT_ID_SIZE];
    struct fair_lock writer;
    struct counters_state counters;
    _Atomic uint32_t registry_changes;
    struct health health[TIERS];
    struct bucket_counts census;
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
    struct host *shared;
    int fd; /* -1 if this process has a page of its own */
    uint64_t identity;
    bool was_alone;
};

/* False sets errno. */
bool shared_open(const struct store_paths *paths, int64_t patience, struct mapping *mapping);
/* A page that nobody else sees, for when there is no file. */
void shared_open_private(struct mapping *mapping);
/* Whether the file has been removed, replaced or overwritten. */
bool shared_is_stale(const struct store_paths *paths, const struct mapping *mapping);
void shared_close(struct mapping *mapping);

struct stats *host_stats(struct host *host);

enum top_name { TOP_HEAVIEST, TOP_MOST_REFUSED };

struct top *host_top(struct host *host, enum top_name name);

enum recent_name { RECENT_REFUSALS, RECENT_ASKED, RECENT_RELOADS };

/* Counts one more and returns the count. At 1 it starts, and it lasts for `lifetime`. */
int64_t recent_count(struct host *host, enum recent_name name, uint64_t id, int64_t now,
                     int64_t lifetime);
bool recent_have(struct host *host, enum recent_name name, uint64_t id, int64_t now);
void recent_forget(struct host *host, enum recent_name name, uint64_t id);

enum log_kind {
    LOG_STORE_FAILS,
    LOG_STORE_WORKS,
    LOG_CONFIG_ERRORS,
    LOG_RELOADED,
    LOG_QUEUE_STUCK,
    LOG_TOO_MANY_CLAIMS,
    LOG_SHARED_BUCKET,
    LOG_MANUAL_BAN,
    LOG_IDLE_SETTING,
    LOG_IDLE_GRANT,
    LOG_NO_REPORT,
    LOG_UNTRUSTED_PROXY,
};

/* Whether to log a line that must not flood the log: once a minute for each kind and id. */
bool log_once(struct host *host, enum log_kind kind, uint64_t id);
