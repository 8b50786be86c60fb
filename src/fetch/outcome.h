/* How one attempt went: all that pacing and retrying go by. Its times are on the boot clock. */
#pragma once

#include <stddef.h>

#include "rate/rate.h"

#define UNSTATED INT64_C(-1)

enum { QUOTAS_MAX = 16 };

/* One limit, as the server's headers describe it. */
struct quota {
    uint64_t id;       /* a hash of its name */
    int64_t available; /* after this request */
    int64_t rises;     /* the time by which `available` will have */
    int64_t cost;      /* of this request; this and the next three may be UNSTATED */
    int64_t amount;
    int64_t window;
    int64_t capacity;
    bool is_fcgilimit; /* so it runs one of the algorithms in rate/ */
};

struct outcome {
    int status;        /* 0 if no answer began */
    bool is_whole;     /* the answer arrived to its end */
    bool is_transient; /* it did not, for a reason that may pass */
    struct moment sent;
    struct moment answered; /* when the head arrived, or the attempt failed */
    bool clocks_differ;
    int64_t retry_after; /* from `answered`, or UNSTATED */
    struct quota quotas[QUOTAS_MAX];
    size_t quota_count;
};

/* Some servers say 403 for "not now", and only Retry-After tells that from "never". */
static inline bool outcome_is_refusal(const struct outcome *outcome)
{
    return outcome->status == 429 || (outcome->status == 403 && outcome->retry_after != UNSTATED);
}
