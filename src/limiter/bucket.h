/* A meter joined to its rows in a transaction, and which bucket counts whom. */
#pragma once

#include "limiter/decision.h"

struct bucket {
    struct segments segments; /* first, so that its functions can find the rest */
    struct txn *txn;
    struct row row;
    struct meter meter;
};

/* Reads the row, and tells whether anything in it still counts. */
bool bucket_open(struct bucket *bucket, struct txn *txn, uint64_t id, const struct rate *rate);
/* Opens the bucket that is to take a reading's cost. Returns whether that is an overflow bucket. */
bool bucket_find(struct bucket *bucket, struct txn *txn, const struct decision *decision,
                 const struct reading *reading);
/* Opens the one that would count an anonymous owner with none of its own. False if none would. */
bool bucket_open_overflow(struct bucket *bucket, struct txn *txn, const struct bucket_quota *quota);
void bucket_save(struct bucket *bucket);
/* Keeps the owner out of overflow for a while, whatever `max_clients` says. */
void bucket_exempt_from_overflow(struct txn *txn, const struct bucket_quota *quota);
/* After a refund: where a field's value is counted, this address gets its own bucket for it. */
void bucket_trust_address(struct txn *txn, const struct decision *decision,
                          const struct bucket_quota *quota);

uint64_t bucket_id(const struct bucket_quota *quota);
uint32_t limit_family(const struct limit *limit);

/* What the host's memory keeps for one label under one limit. */
enum scope { SCOPE_TOP, SCOPE_REFUSAL_RUN, SCOPE_STRIKES, SCOPE_SLOTS, SCOPE_CEILING_SLOTS };

uint64_t scoped_id(const struct limit *limit, enum scope scope, uint64_t label_hash);
