/*
 * Whose bucket is whose. An owner is a label's hash, and has one bucket under each limit, but:
 *
 * - An address that has logged in to an account has its own for it, out of strangers' reach.
 * - A plan may have its own (see quota.plan), which starts from what the owner's holds.
 * - Once a limit has `max_clients` buckets, anonymous newcomers share its overflow buckets. When
 *   there is room again, each one's own starts from what its overflow bucket holds.
 */
#include "limiter/bucket.h"

#include <string.h>

#include "util/number.h"

static constexpr int64_t TRUST_TIME = 30 * DAY;

enum { OVERFLOW_BUCKETS = 1024 };

static uint64_t segment_id(const struct bucket *bucket, int64_t number)
{
    return row_id(ROW_SEGMENT, hash_pair(bucket->row.id, (uint64_t)number));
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
static uint64_t id_for(const struct bucket_quota *quota, uint64_t owner)
{
    const struct rate *rate = &quota->rate;
    const uint64_t kind =
        hash_pair(quota->limit->identity, 2 * rate->algorithm + quota->is_ceiling);
    const uint64_t shape = hash_pair(kind, rate->monthly ? 0 : (uint64_t)rate->window);
    return row_id(ROW_BUCKET, hash_pair(shape, owner));
}

static uint64_t id_in_plan(const struct bucket_quota *quota, uint64_t owner)
{
    const char *plan = quota->plan;
    return id_for(quota, plan != nullptr ? hash_bytes(owner, plan, strlen(plan)) : owner);
}

uint64_t bucket_id(const struct bucket_quota *quota)
{
    return id_in_plan(quota, quota->label.hash);
}

static void trust(struct txn *txn, uint64_t id)
{
    txn_put(txn, &(struct row){.id = id, .record.expires = txn->at.now + TRUST_TIME});
}

static bool exists(struct txn *txn, uint64_t id)
{
    struct row row; /* not zeroed, which would cost more than the look-up */
    row.id = id;
    row.family = 0;
    return txn_get(txn, &row);
}

static uint64_t exemption_id(const struct bucket_quota *quota)
{
    return row_id(ROW_TRUST, hash_pair(bucket_id(quota), 0));
}

bool bucket_open_overflow(struct bucket *bucket, struct txn *txn, const struct bucket_quota *quota)
{
    const uint64_t id = id_for(quota, quota->label.hash % OVERFLOW_BUCKETS);
    if (quota->rate.amount == 0 || quota->label.is_shared ||
        (!exists(txn, id) && !txn_is_full(txn, limit_family(quota->limit))) ||
        exists(txn, exemption_id(quota)))
        return false;
    bucket_open(bucket, txn, id, &quota->rate);
    return true;
}

void bucket_exempt_from_overflow(struct txn *txn, const struct bucket_quota *quota)
{
    trust(txn, exemption_id(quota));
}

static bool earns_trust(const struct decision *decision, const struct bucket_quota *quota)
{
    const struct limit *limit = quota->limit;
    return limit->refund.count > 0 && !quota->is_ceiling && !quota->label.is_shared &&
           decision->client.origin.known && limit_counts_per(limit, PER_PARAM) &&
           !limit_counts_per(limit, PER_IP);
}

static uint64_t trust_id(const struct decision *decision, const struct bucket_quota *quota)
{
    const uint64_t address_hash = store_hash(decision->limiter->store, decision->client.address);
    return row_id(ROW_TRUST,
                  hash_pair(hash_pair(quota->limit->identity, quota->label.hash), address_hash));
}

void bucket_trust_address(struct txn *txn, const struct decision *decision,
                          const struct bucket_quota *quota)
{
    if (earns_trust(decision, quota))
        trust(txn, trust_id(decision, quota));
}

static uint64_t owner_of(struct txn *txn, const struct decision *decision,
                         const struct bucket_quota *quota)
{
    if (!earns_trust(decision, quota) || !exists(txn, trust_id(decision, quota)))
        return quota->label.hash;
    const struct store *store = decision->limiter->store;
    return store_hash(
        store, label_join(store, decision->arena, quota->label.text, decision->client.address));
}

/* Redis has no `max_clients`. */
static bool can_overflow(const struct decision *decision, const struct reading *reading)
{
    return decision->tier != TIER_REDIS && reading->cost > 0 &&
           strcmp(decision->client.plan, PLAN_ANONYMOUS) == 0;
}

bool bucket_find(struct bucket *bucket, struct txn *txn, const struct decision *decision,
                 const struct reading *reading)
{
    const struct bucket_quota *quota = reading->quota;
    const uint64_t owner = owner_of(txn, decision, quota);
    const uint64_t id = id_in_plan(quota, owner);
    const uint32_t family = limit_family(quota->limit);
    bucket_open(bucket, txn, id, &quota->rate);
    if (!bucket->row.stored) {
        if (owner == quota->label.hash && can_overflow(decision, reading) &&
            bucket_open_overflow(bucket, txn, quota)) {
            if (txn_is_full(txn, family) || !meter_judge(&bucket->meter, reading->cost).allowed)
                return true;
        } else if (quota->plan != nullptr) {
            bucket_open(bucket, txn, id_for(quota, owner), &quota->rate);
        }
        meter_detach(&bucket->meter);
        bucket->row.id = id;
        bucket->row.stored = false;
    }
    bucket->row.family = family;
    return false;
}

uint32_t limit_family(const struct limit *limit)
{
    return (uint32_t)(limit->name_id >> 33) + 1;
}

uint64_t scoped_id(const struct limit *limit, enum scope scope, uint64_t label_hash)
{
    return hash_pair(hash_pair(limit->host_id, scope), label_hash);
}
