/* A transaction, as the code that decides sees it: the same on every store. */
#pragma once

#include "host/row.h"

enum { BANS_LISTED_MAX = 1000 };

struct txn {
    const struct txn_steps *steps;
    struct moment at;
};

/* What the host's table, Redis and memory each provide. */
struct txn_steps {
    /* Sets `stored`, and if it is, `record`. */
    void (*get)(struct txn *txn, struct row *row);
    void (*put)(struct txn *txn, const struct row *row);
    bool (*is_full)(struct txn *txn, uint32_t family);
    void (*each_ban)(struct txn *txn, row_visitor *visit, void *context);
};

/*
 * A job can be run several times and on any thread, so it starts afresh and changes nothing else.
 * On a run that is thrown away, the records that it sees need not agree with each other.
 */
typedef void job_function(struct txn *txn, void *context);

/* Reads `row->id`. False, and an empty record, if there is none or it has expired. */
static inline bool txn_get(struct txn *txn, struct row *row)
{
    txn->steps->get(txn, row);
    if (row->stored && row->record.expires > txn->at.now)
        return true;
    row->record.expires = 0;
    row->record.size = 0;
    return false;
}

/* To delete, put one that has expired. */
static inline void txn_put(struct txn *txn, struct row *row)
{
    txn->steps->put(txn, row);
    row->stored = true;
}

/* Whether the family has `max_clients` rows. */
static inline bool txn_is_full(struct txn *txn, uint32_t family)
{
    return txn->steps->is_full(txn, family);
}

/* Visits bans that are in force; the rows have no id. */
static inline void txn_each_ban(struct txn *txn, row_visitor *visit, void *context)
{
    txn->steps->each_ban(txn, visit, context);
}
