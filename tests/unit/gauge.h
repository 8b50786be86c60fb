/* One bucket with no store behind it. Every step goes through its saved record. */
#pragma once

#include "rate/meter.h"
#include "support.h"

enum { GAUGE_SEGMENTS = 2048 };

struct gauge {
    struct segments segments;
    struct rate rate;
    struct moment at;
    struct record record;
    int64_t receipt; /* of the last charge */
    int64_t segment_reads;
    int64_t segments_made;
    struct record stored[GAUGE_SEGMENTS];
};

/* Empties the one gauge that there is. Its wall clock is at NEW_YEAR, and its own time is not. */
struct gauge *gauge_start(struct rate rate);
/* A rate with the config's defaults. */
struct rate rate_of(enum algorithm algorithm, int64_t amount, int64_t window);
void gauge_wait(struct gauge *gauge, int64_t time);

/* What would be so after `later`, if nothing else happened. */
struct verdict gauge_judge(struct gauge *gauge, int64_t later, int64_t cost);
struct balance gauge_balance(struct gauge *gauge, int64_t later);

/* Judges, and charges if that is allowed. */
struct verdict gauge_take(struct gauge *gauge, int64_t cost);
/* How many of `count` requests pass. */
int64_t gauge_take_many(struct gauge *gauge, int64_t count, int64_t cost);
void gauge_charge(struct gauge *gauge, int64_t cost);
void gauge_give_back(struct gauge *gauge, int64_t receipt, int64_t cost);
