/* Sends one request, once, and says how it went. Times are on the boot clock. */
#pragma once

#include <curl/curl.h>

#include "fetch/hop.h"
#include "rate/rate.h"

constexpr int64_t UNSTATED = -1;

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

struct attempt {
    int status;        /* 0 if no answer began */
    bool is_whole;     /* the answer arrived to its end */
    bool is_transient; /* it did not, for a reason that may pass */
    struct moment sent;
    struct moment answered; /* when the head arrived, or the attempt failed */
    const char *location;   /* where it redirects to, or nullptr; lasts until the next attempt */
    size_t head_size;
    FILE *spool;
    int spool_error; /* an errno, or 0 */
    char summary[CURL_ERROR_SIZE];

    /* The headers' advice. */
    bool clocks_differ;
    int64_t retry_after; /* from `answered`, or UNSTATED */
    struct quota quotas[QUOTAS_MAX];
    size_t quota_count;
};

/* Leaves out the advice. The answer's body replaces whatever is in `spool`. */
void attempt_run(struct attempt *attempt, CURL *curl, const struct hop *hop, int64_t timeout,
                 FILE *spool);
/* Adds it, from the last answer that `curl` got. Whatever is malformed counts as not said. */
void attempt_read_advice(struct attempt *attempt, CURL *curl, bool doubts_clocks);

/* Some servers say 403 for "not now", and only Retry-After tells that from "never". */
static inline bool attempt_is_refusal(const struct attempt *attempt)
{
    return attempt->status == 429 || (attempt->status == 403 && attempt->retry_after != UNSTATED);
}
