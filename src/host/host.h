/* What the processes that use one store share in memory. */
#pragma once

#include "host/bucket_counts.h"
#include "host/lookups.h"
#include "host/seats.h"
#include "host/spool_use.h"
#include "host/stats.h"
#include "host/store_paths.h"
#include "host/table.h"
#include "host/top.h"
#include "util/clock.h"
#include "util/text.h"

struct host;

/* False, and a `problem`, if sharing this store could not be made exact. Creates nothing. */
bool host_can_share(const struct store_paths *paths, struct text *problem);
/*
 * Never fails. If the store's folder will not do, `problem` says why, and the memory is the spare
 * file's or else this process's own. A command uses a spare file only if a worker has made one.
 */
struct host *host_open(const struct store_paths *paths, int64_t patience, bool is_command,
                       struct text *problem);
struct host *host_open_private(void);
/* For a thread that may outlast the opener. It then takes one more host_close. */
struct host *host_keep(struct host *host);
void host_close(struct host *host);
/* Whether its file has been removed, replaced, overwritten or made read-only. */
bool host_is_stale(const struct host *host);
/* A quick look for the same: false if the file's start has been overwritten. */
bool host_is_intact(const struct host *host);
/* 0 if the memory is this process's own. */
uint64_t host_identity(const struct host *host);
/* Whether no other process had it when it was opened. */
bool host_was_alone(const struct host *host);
/* Moves over what `from` could not commit. */
void host_take_over(struct host *host, struct host *from);

const struct member *host_member(const struct host *host);
struct record_table *host_table(struct host *host);
struct seats *host_seats(struct host *host);
struct spool_use *host_spool_use(struct host *host);
struct stats *host_stats(struct host *host);

enum top_name { TOP_HEAVIEST, TOP_MOST_REFUSED, TOP_NAMES };

struct top *host_top(struct host *host, enum top_name name);

enum { SECRET_SIZE = 32 };

/* So that processes which cannot open the registry still count as one with the rest. */
struct registry_state {
    _Atomic uint64_t first_config;
    _Atomic uint8_t secret[SECRET_SIZE];
    _Atomic uint32_t secret_is_stored;
    _Atomic uint32_t changes;
};

struct registry_state *host_registry(struct host *host);

/* About the counters' database. What is not atomic is guarded by `writer`. */
struct database_state {
    struct lock writer;
    _Atomic uint32_t generation; /* changes when `files` do */
    uint64_t files[3];           /* the identities of the database and its two side files */
    uint32_t buckets_are_counted;
    uint32_t checkpoint_failed;
    int64_t checkpoint_due; /* in frames */
    int64_t sweep_from;
    _Atomic int64_t sweep_credit;
    _Atomic int64_t clock_offset; /* the store's time less the boot clock; 0 until it is known */
    int64_t clock_saved;
    struct pace pace;
    _Atomic int64_t next_probe;
    _Atomic int64_t next_sync;
    _Atomic uint64_t synced; /* the table's `committed` at the last sync */
    struct bucket_counts buckets;
};

struct database_state *host_database(struct host *host);

enum tier_name { TIER_REDIS, TIER_SQLITE, TIER_MEMORY, TIERS };

struct health {
    _Atomic int64_t failing_since; /* by the wall clock; 0 while it works */
    _Atomic uint64_t errors;
    _Atomic uint64_t recoveries; /* that were logged: the next failure is news again */
    struct shared_string problem;
};

struct health *host_health(struct host *host, enum tier_name tier);

/* Counts that last a while, and may be forgotten early. */
enum recent_name {
    RECENT_REFUSALS, /* runs of them, and those that count towards a ban */
    RECENT_ASKED,    /* requests that a server may ask about again */
    RECENT_RELOADS,  /* browsers whose refusal page has reloaded itself */
    RECENT_PASSES,   /* browsers with no cookies that have pressed the button */
    RECENT_LOGGED,
    RECENT_NAMES,
};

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
    LOG_SPOOL_FULL,
    LOG_NO_DNS_ANSWER,
};

/* Whether to log a line that must not flood the log: once a minute for each kind and id. */
bool log_once(struct host *host, enum log_kind kind, uint64_t id);
