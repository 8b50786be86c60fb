/* A meter that keeps its own state in memory. */
#pragma once

#include "rate/meter.h"
#include "util/alloc.h"

struct ledger {
    struct segments segments; /* first, so that its functions can find the rest */
    struct ledger_log *log;
    struct rate rate;
    struct record record;
};

void ledger_start(struct ledger *ledger, struct arena *arena, struct rate rate);
/* `at` is never before an earlier charge, here or below. */
void ledger_charge(struct ledger *ledger, struct moment at, int64_t cost);
int64_t ledger_remaining(const struct ledger *ledger, struct moment at);
/* The time until `cost` fits: 0 if it does, or RETRY_NEVER. */
int64_t ledger_wait(const struct ledger *ledger, struct moment at, int64_t cost);
