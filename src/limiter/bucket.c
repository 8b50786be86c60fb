#include "limiter/bucket.h"

#include "util/number.h"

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

uint64_t bucket_id(const struct limit *limit, const struct rate *rate, bool is_ceiling,
                   uint64_t label_hash)
{
    const uint64_t shape = hash_pair(hash_pair(limit->identity, 2 * rate->algorithm + is_ceiling),
                                     rate->monthly ? 0 : (uint64_t)rate->window);
    return row_id(ROW_BUCKET, hash_pair(shape, label_hash));
}

uint64_t overflow_id(const struct charge *charge)
{
    return bucket_id(charge->limit, &charge->rate, charge->role == ROLE_CEILING,
                     charge->label_hash % OVERFLOW_BUCKETS);
}

uint32_t limit_family(const struct limit *limit)
{
    return (uint32_t)(limit->name_id >> 33) + 1;
}

uint64_t ban_id(const struct limit *limit, uint64_t label_hash)
{
    return row_id(ROW_BAN, hash_pair(limit->name_id, label_hash));
}

bool charge_earns_trust(const struct decision *decision, const struct charge *charge)
{
    return charge->limit->refund.count > 0 && charge->role == ROLE_OWN &&
           decision->client.origin.known && limit_counts_per(charge->limit, PER_PARAM) &&
           !limit_counts_per(charge->limit, PER_IP);
}

uint64_t trust_id(const struct decision *decision, const struct charge *charge)
{
    const uint64_t address_hash = store_hash(decision->limiter->store, decision->client.address);
    return row_id(ROW_TRUST,
                  hash_pair(hash_pair(charge->limit->identity, charge->label_hash), address_hash));
}

uint64_t note_id(const struct limit *limit, enum note_kind kind, uint64_t label_hash)
{
    return hash_pair(hash_pair(limit->name_id, kind), label_hash);
}
