/* One client's usage under every limit, to show or to clear. */
#pragma once

#include "limiter/decision.h"

struct account_entry {
    struct bucket_quota quota;
    bool is_overflow; /* it is counted along with others, past `max_clients` */
    struct balance balance;
    int64_t retry;  /* until a request of cost 1 would fit */
    int64_t banned; /* for how much longer. An entry is of a bucket or of a ban, never both */
};

struct account {
    struct client client;
    LIST_OF(struct account_entry) entries;
};

struct account_query {
    const char *client;
    const struct limit *limit; /* nullptr for all of them */
    bool clear_buckets;
    bool clear_bans;
};

/* Finds what is in use, as it was before any clearing. False if the store failed. */
bool account_find(const struct limiter *limiter, struct arena *arena,
                  const struct account_query *query, struct account *account);
