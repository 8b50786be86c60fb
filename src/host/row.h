/* All that a store of counters knows: records by id, each of which expires. */
#pragma once

#include "rate/rate.h"

/* An id's top bits say what it is, so that each kind is a range of keys. */
enum row_kind { ROW_BUCKET, ROW_SEGMENT, ROW_BAN, ROW_TRUST };

enum { ROW_KIND_SHIFT = 60 };

struct row {
    uint64_t id;
    uint32_t family; /* whose `max_clients` it counts against, or 0 */
    bool stored;     /* as txn_get found it, expired or not */
    struct record record;
};

typedef void row_visitor(const struct row *row, void *context);

static inline uint64_t row_id(enum row_kind kind, uint64_t hash)
{
    return (uint64_t)kind << ROW_KIND_SHIFT | hash >> (64 - ROW_KIND_SHIFT);
}

static inline enum row_kind row_kind(uint64_t id)
{
    return (enum row_kind)(id >> ROW_KIND_SHIFT);
}
