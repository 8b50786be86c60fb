/* Who may run now, and who waits: one fair queue for all the processes of a host. */
#pragma once

#include "host/host.h"

struct seat_wish {
    uint32_t rank;
    uint64_t client;
    int64_t delay; /* before it may ask for its slots */
    int64_t wait;  /* for them, at most */
    int64_t max_waiting;
    size_t claim_count;
    struct claim claims[SEAT_CLAIMS_MAX];
};

enum { NO_CLAIM = -1 };

struct seating {
    struct seat *seat; /* NULL if there was no room */
    bool waited;       /* for a slot */
    bool broken;       /* the queue's lock could not be had */
    int full_claim;    /* the claim that had no slot, or NO_CLAIM */
    /* For each claim, how many hold a slot of its pool, this request included. */
    uint32_t running[SEAT_CLAIMS_MAX];
};

/* Blocks until the request has all of its slots, or cannot have them. */
struct seating slots_enter(struct host *host, const struct seat_wish *wish, int64_t patience);
void slots_leave(struct host *host, struct seat *seat);

struct crowd {
    int64_t running;
    int64_t waiting;
};

/* Under the limit with this host_id, or with 0, under any. */
struct crowd slots_crowd(struct host *host, uint64_t limit);
