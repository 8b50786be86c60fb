#include "limiter/bucket.h"

#include <string.h>

#include "util/number.h"

#define TRUST_TIME (30 * DAY)

enum { OVERFLOW_BUCKETS = 1024 };

static uint64_t segment_id(const struct bucket *bucket, int64_t number)
{
    return row_id(ROW_PAGE, hash_pair(bucket->row.id, (uint64_t)number));
}

static bool get_segment(const struct segments *segments, int64_t number, struct record *segment)
{
    const struct bucket *bucket = (const struct bucket *)segments;
    struct row row = {.id = segment_id(bucket, number)};
    const bool found = txn_get(bucket->txn, &row);
    *segment = row.record;
    return found;
}

static void put_segment(const struct segments *segments, int64_t number,
                        const struct record *segment)
{
    const struct bucket *bucket = (const struct bucket *)segments;
    txn_put(bucket->txn, &(struct row){.id = segment_id(bucket, number), .record = *segment});
}

bool bucket_open(struct bucket *bucket, struct txn *txn, uint64_t id, const struct rate *rate)
{
    bucket->segments = (struct segments){get_segment, put_segment};
    bucket->txn = txn;
    bucket->row.id = id;
    bucket->row.family = 0;
    const bool found = txn_get(txn, &bucket->row);
    meter_open(&bucket->meter, rate, txn->at, &bucket->row.record, &bucket->segments);
    return found;
}

void bucket_save(struct bucket *bucket)
{
    meter_save(&bucket->meter, &bucket->row.record);
    txn_put(bucket->txn, &bucket->row);
}

/* Usage is kept by the limit's name, unit and `per`, the algorithm, the window, and the owner. */
static uint64_t id_for(const struct quota *quota, uint64_t owner)
{
    const struct rate *rate = &quota->rate;
    const uint64_t kind =
        hash_pair(quota->limit->identity, 2 * rate->algorithm + quota->is_ceiling);
    const uint64_t shape = hash_pair(kind, rate->monthly ? 0 : (uint64_t)rate->window);
    return row_id(ROW_BUCKET, hash_pair(shape, owner));
}

uint64_t bucket_id(const struct quota *quota)
{
    return id_for(quota, quota->label.hash);
}

static bool earns_trust(const struct decision *decision, const struct quota *quota)
{
    const struct limit *limit = quota->limit;
    return limit->refund.count > 0 && !quota->is_ceiling && !quota->label.is_shared &&
           decision->client.origin.known && limit_counts_per(limit, PER_PARAM) &&
           !limit_counts_per(limit, PER_IP);
}

static uint64_t trust_id(const struct decision *decision, const struct quota *quota)
{
    const uint64_t address_hash = store_hash(decision->limiter->store, decision->client.address);
    return row_id(ROW_TRUST,
                  hash_pair(hash_pair(quota->limit->identity, quota->label.hash), address_hash));
}

void bucket_trust_address(struct txn *txn, const struct decision *decision,
                          const struct quota *quota)
{
    if (earns_trust(decision, quota))
        txn_put(txn, &(struct row){.id = trust_id(decision, quota),
                                   .record.expires = txn->at.now + TRUST_TIME});
}

/* An address that has logged in to an account has its own bucket for it, away from strangers. */
static uint64_t owner_of(struct txn *txn, const struct decision *decision,
                         const struct quota *quota)
{
    if (!earns_trust(decision, quota) ||
        !txn_get(txn, &(struct row){.id = trust_id(decision, quota)}))
        return quota->label.hash;
    const struct store *store = decision->limiter->store;
    return store_hash(
        store, label_join(store, decision->arena, quota->label.text, decision->client.address));
}

bool bucket_find(struct bucket *bucket, struct txn *txn, const struct decision *decision,
                 const struct reading *reading)
{
    const struct quota *quota = reading->quota;
    const uint64_t owner = owner_of(txn, decision, quota);
    bucket_open(bucket, txn, id_for(quota, owner), &quota->rate);
    bucket->row.family = limit_family(quota->limit);
    const bool is_stranger = !quota->label.is_shared && owner == quota->label.hash &&
                             strcmp(decision->client.plan, PLAN_ANONYMOUS) == 0;
    const bool overflows = !bucket->row.stored && is_stranger && quota->rate.amount > 0 &&
                           reading->cost > 0 && txn_is_full(txn, bucket->row.family);
    if (overflows)
        bucket_open(bucket, txn, id_for(quota, owner % OVERFLOW_BUCKETS), &quota->rate);
    return overflows;
}

uint32_t limit_family(const struct limit *limit)
{
    return (uint32_t)(limit->name_id >> 33) + 1;
}

uint64_t scoped_id(const struct limit *limit, enum scope scope, uint64_t label_hash)
{
    return hash_pair(hash_pair(limit->name_id, scope), label_hash);
}
