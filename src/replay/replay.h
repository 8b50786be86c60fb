/* Logged requests, run through the real decision on the log's clock and a store in memory. */
#pragma once

#include "limiter/limiter.h"
#include "replay/access_log.h"
#include "replay/peaks.h"

struct replay_tally {
    int64_t counts[OUTCOMES];
    struct top *most_refused; /* nullptr until there is one */
    struct peaks peaks;
};

struct skipped_limit {
    const struct limit *limit;
    const char *reason;
};

struct replay {
    struct arena arena;
    struct config config; /* the given one, with only the limits that a log can drive */
    struct limiter limiter;
    struct store *demand; /* what clients asked for, with nothing refused */
    struct moment clock;
    struct replay_tally *tallies; /* by limit */
    LIST_OF(struct skipped_limit) skipped;

    int64_t requests;
    int64_t refused;
    int64_t unplaced; /* requests from a trusted proxy, with no client in the log */
    int64_t unreadable;
    int64_t first_time;
    int64_t last_time;
};

/* `replay` must stay where it is, and `config` outlive it. */
void replay_open(struct replay *replay, const struct config *config);
/* Call in time order. The decision lives in `arena`. */
struct decision replay_request(struct replay *replay, const struct access *access,
                               struct arena *arena);
void replay_close(struct replay *replay);

void replay_print(struct replay *replay);
void replay_print_json(struct replay *replay);
