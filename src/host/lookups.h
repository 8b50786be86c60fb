/*
 * What the DNS has said of clients' addresses, and whose turn it is to ask it.
 *
 * Anyone can claim to be a search engine, so lookups are rationed. Each lane has a rate, slots and
 * places to wait of its own, and may also use those of the lanes before it. So a crawl that has a
 * new address for each request uses up only the first.
 */
#pragma once

#include "host/lock.h"
#include "util/clock.h"

struct host;

enum lookup_lane {
    LANE_NEW,
    LANE_RETURNING, /* it first asked a second or two ago, or more */
    LANE_LASTING,   /* half a minute ago or more */
    LANE_LIKELY,    /* it is where engines have been */
    LOOKUP_LANES,
};

enum {
    LANE_SLOTS = 4, /* for lookups, and as many for requests that wait */
    LANE_RATE = 5,  /* a second */
    LANE_BURST = 20,
    LOOKUP_SLOTS = LOOKUP_LANES * LANE_SLOTS,
    DNS_CACHE_SETS = 1024,
    DNS_CACHE_WAYS = 8,
    SIGHTING_SETS = 8192,
    SIGHTING_WAYS = 8,
};

/* How long after a lookup's start a request may wait for it. */
constexpr int64_t LOOKUP_PATIENCE = SECOND;

/* A lookup ends in the number of the domain that the address belongs to, or in one of these. */
enum { DOMAIN_NONE = -1, DOMAIN_UNANSWERED = -2 };

struct dns_cache {
    struct dns_answer {
        _Atomic uint64_t id;
        _Atomic int64_t until;
        _Atomic int32_t domain;
    } sets[DNS_CACHE_SETS][DNS_CACHE_WAYS];
};

struct lookups {
    struct lock lock;
    _Atomic uint32_t ended; /* what waiters sleep on */
    int64_t spent_until[LOOKUP_LANES];
    _Atomic int64_t waiters_until[LOOKUP_SLOTS];
    struct lookup_slot {
        _Atomic uint32_t owner; /* its process's token, or 0 if it is free */
        _Atomic uint64_t id;
        int64_t started;
    } slots[LOOKUP_SLOTS];
    /* Apart, so that no number of false claims can push out a true one. */
    struct dns_cache verified;
    struct dns_cache networks; /* of those */
    struct dns_cache unverified;
    struct sighting {
        uint16_t tag;
        uint16_t first_second; /* these wrap, and only differences are used */
        uint16_t last_second;
    } sightings[SIGHTING_SETS][SIGHTING_WAYS];
};

struct lookup_subject {
    uint64_t id;      /* of the address, and of the domains that are asked about */
    uint64_t network; /* the id of its neighbourhood */
    bool is_likely;   /* for a reason that the caller knows */
};

struct lookup_turn {
    struct lookup_slot *slot; /* of the lookup that is under way, or nullptr */
    bool is_to_start;         /* the caller makes that lookup, and must end it */
    _Atomic int64_t *place;   /* nullptr if it may not wait */
    int64_t deadline;
};

/* The domain that it was verified to belong to, or DOMAIN_NONE. */
int lookups_find(struct host *host, uint64_t id, int64_t now);
/* All zeros if the answer is known, or if there is no room for it now. */
struct lookup_turn lookups_begin(struct host *host, const struct lookup_subject *subject,
                                 int64_t now);
void lookups_end(struct host *host, struct lookup_slot *slot, const struct lookup_subject *subject,
                 int domain, int64_t now);
/* For a turn that has a place: waits for the answer, which it returns, and gives the place up. */
int lookups_wait(struct host *host, const struct lookup_turn *turn, uint64_t id);
