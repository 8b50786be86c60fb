/* Automatic bans. Refusals are counted in the host's memory; only a ban's start is stored. */
#pragma once

#include "limiter/decision.h"

/* The start of a decision: who is asking, and whether they are banned by hand. */
struct decision ban_screen(const struct limiter *limiter, struct request *request);

struct automatic_ban {
    const char *limit;
    const char *label;
    int64_t left;
};

NAMED_LIST(automatic_bans, struct automatic_ban);

uint64_t ban_id(const struct limit *limit, uint64_t label_hash);
/* The label that answers for a quota: its own, or the address if its own can be invented. */
const char *ban_target(const struct decision *decision, const struct bucket_quota *quota);
/* How long the quota's client is still banned from its limit, or 0. */
int64_t ban_time_left(struct txn *txn, const struct decision *decision,
                      const struct bucket_quota *quota);
/* Counts a refusal by the rate, if there is one. If that starts a ban, the ban now refuses. */
void ban_count_refusal(const struct decision *decision, struct ruling *ruling);
/* Up to BANS_LISTED_MAX of them. False if the store failed. */
bool bans_list(struct store *store, struct arena *arena, struct automatic_bans *bans);
