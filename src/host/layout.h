/* The shared file's layout. Nothing outside host/ includes this. */
#pragma once

#include "host/host.h"

enum { RECENT_SETS = 2048, RECENT_WAYS = 4 };

struct recent_counts {
    struct lock lock; /* for starting a count */
    struct recent {
        _Atomic uint64_t id;
        _Atomic int64_t until;
        _Atomic int64_t count;
    } sets[RECENT_SETS][RECENT_WAYS];
};

struct shared {
    _Atomic uint64_t magic;
    char boot_id[BOOT_ID_SIZE];
    _Atomic uint32_t tokens_drawn;
    struct registry_state registry;
    struct database_state database;
    struct health health[TIERS];
    struct record_table table;
    struct recent_counts recent[RECENT_NAMES];
    struct seats seats;
    struct spool_use spool_use;
    struct top tops[TOP_NAMES];
    struct stats stats;
    struct lookups lookups;
};

struct host {
    struct shared *shared;
    struct member member;
    const char *path; /* nullptr if it is this process's own */
    uint64_t identity;
    bool was_alone;
    atomic_int keepers; /* besides its opener */
};
