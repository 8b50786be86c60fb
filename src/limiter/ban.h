/* Automatic bans. Refusals are counted in the shared page; only a ban's start is stored. */
#pragma once

#include "limiter/limiter.h"

struct automatic_ban {
    const char *limit;
    const char *label;
    int64_t left;
};

struct automatic_bans {
    struct automatic_ban *items;
    size_t count;
};

/* The label that answers for a charge: its own, or the address if its own can be invented. */
const char *charge_culprit(const struct decision *decision, const struct charge *charge);
/* How long the charge's client is still banned from its limit, or 0. */
int64_t ban_time_left(struct txn *txn, const struct decision *decision,
                      const struct charge *charge);
/* Counts a refusal by the rate. If that starts a ban, the charge is now refused by the ban. */
void ban_count_refusal(const struct decision *decision, struct charge *charge);
/* Up to BANS_LISTED_MAX of them. False if the store failed. */
bool bans_list(struct store *store, struct arena *arena, struct automatic_bans *bans);
