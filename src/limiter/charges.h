/* What the limits ask of a request: which of them apply, at what cost, and to whose buckets. */
#pragma once

#include "client/label.h"

struct limiter {
    const struct config *config;
    struct store *store;
};

/* What a limit allows to the owner of one bucket. */
struct bucket_quota {
    const struct limit *limit;
    struct label label;
    bool is_ceiling;
    struct rate rate; /* its plan's; may be unlimited */
    const char *plan; /* if that has a bucket apart from the owner's other plans; else nullptr */
    int64_t slots;
};

struct charge {
    int64_t cost;
    struct bucket_quota own;
    struct bucket_quota ceiling; /* holds the address to `values_per_address`, or is zeroed */
};

NAMED_LIST(charges, struct charge);

/* One for each limit that applies. */
struct charges charges_of(const struct limiter *limiter, const struct client *client,
                          struct request *request, bool with_slots);
/* It has no slots. */
struct bucket_quota quota_of(const struct limit *limit, const struct allowance *allowance,
                             struct label label, bool is_ceiling);
/* What one address may use under a limit whose values can be invented. */
struct rate ceiling_rate(const struct limit *limit, struct rate rate);
