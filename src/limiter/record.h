/* What a decision comes to for each limit, as the statistics and `replay` count it. */
#pragma once

#include "limiter/limiter.h"

extern const char *const refusal_names[];

struct limit_outcome {
    const struct charge *charge; /* the one that objected, else the limit's own */
    enum outcome outcome;
};

/*
 * Each limit that has something to count, in turn. One that would have let a refused request
 * pass has not. `*cursor` starts at 0.
 */
bool decision_next_outcome(const struct decision *decision, size_t *cursor,
                           struct limit_outcome *next);
/* Who is listed for a charge. Under `all`, it is still worth knowing who uses the budget up. */
const char *charge_client_label(const struct decision *decision, const struct charge *charge);
