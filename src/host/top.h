/*
 * The clients that come most often, in a fixed space. A newcomer to a full set wears down the
 * set's weakest entry, and takes its place when nothing is left of it (Misra and Gries). A
 * count is of the time since the client got its place, so it is never too high.
 */
#pragma once

#include "host/shared_string.h"
#include "util/alloc.h"

enum { TOP_SETS = 256, TOP_WAYS = 8, TOP_ENTRIES = TOP_SETS * TOP_WAYS };

struct top {
    struct top_set {
        _Atomic uint64_t ids[TOP_WAYS];
        struct top_tally {
            _Atomic int64_t count;
            _Atomic int64_t wear;
            _Atomic int64_t seen;
        } tallies[TOP_WAYS];
    } sets[TOP_SETS];
    struct top_text {
        _Atomic uint64_t limit;
        struct shared_string text; /* the label, a space, and a path */
    } names[TOP_SETS][TOP_WAYS];
};

struct top_client {
    uint64_t id;
    uint64_t limit; /* its host_id */
    const char *label;
    const char *path; /* of one of its requests; may be empty */
    int64_t count;
    int64_t seen;
};

/* Counts one request, at the time `seen`. */
void top_count(struct top *top, const struct top_client *client);

NAMED_LIST(top_list, struct top_client);

/* Those seen in the day before `now`, the highest count first. */
struct top_list top_list(const struct top *top, struct arena *arena, int64_t now);
