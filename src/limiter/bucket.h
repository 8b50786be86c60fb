/* A meter joined to its rows in a transaction, and the ids of all that the limiter stores. */
#pragma once

#include "limiter/limiter.h"

struct bucket {
    struct segments segments;
    struct txn *txn;
    struct row row;
    struct meter meter;
};

/* Reads the row, and tells whether anything in it still counts. */
bool bucket_open(struct bucket *bucket, struct txn *txn, uint64_t id, const struct rate *rate);
void bucket_save(struct bucket *bucket);

/* Usage is kept by the limit's name, unit and `per`, the algorithm, the window, and the label. */
uint64_t bucket_id(const struct limit *limit, const struct rate *rate, bool is_ceiling,
                   uint64_t label_hash);
/* Where a newcomer is counted once the limit has `max_clients`. */
uint64_t overflow_id(const struct charge *charge);
uint32_t limit_family(const struct limit *limit);
uint64_t ban_id(const struct limit *limit, uint64_t label_hash);
/* The record that an address has been refunded for a value, as when its owner logged in. */
uint64_t trust_id(const struct decision *decision, const struct charge *charge);
bool charge_earns_trust(const struct decision *decision, const struct charge *charge);

/* Ids in the host's memory, for one label under one limit. */
enum note_kind { NOTE_CLIENT, NOTE_RUN, NOTE_STRIKES, NOTE_POOL, NOTE_CEILING_POOL };

uint64_t note_id(const struct limit *limit, enum note_kind kind, uint64_t label_hash);
