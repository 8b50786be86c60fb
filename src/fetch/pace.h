/* When the next request to one origin may go. No I/O and no clock: times come with the attempts. */
#pragma once

#include "fetch/attempt.h"
#include "fetch/ledger.h"

struct pace {
    const char *origin;
    int64_t asked;   /* the server wants no request before this */
    int64_t allowed; /* nor does --rate */
    struct arena *arena;
    struct ledger spacing; /* of departures */
    struct ledger total;   /* of answers, since the network may bunch requests up */
    bool in_doubt;         /* of the clocks or the forecasts, for the rest of the run */
    struct known_quota {
        uint64_t id;
        int64_t available;
        int64_t highest_cost; /* the next request's cost is unknown, so it is taken to be this */
        struct forecast *forecast;
    } quotas[QUOTAS_MAX];
    size_t quota_count;
};

/* `rate` may be unlimited. */
void pace_start(struct pace *pace, struct arena *arena, const char *origin, struct rate rate);
/* Takes in an attempt, and moves `asked` and `allowed`. */
void pace_learn(struct pace *pace, const struct attempt *attempt);
