/* A transaction, as the code that decides sees it: the same on every store. */
#pragma once

#include "store/row.h"

struct tier;

struct txn {
    struct moment at; /* read once the store was locked */
    struct tier *tier;
    enum { TXN_LIVE, TXN_REMEMBERING, TXN_FROM_MEMORY } mode;
    bool wrote;
    /* From memory, it needed the store after all. What it goes on to find is of no account. */
    bool is_void;
};

/* A job can be run several times and on any thread, so it starts afresh and changes nothing else.
 */
typedef void job_function(struct txn *txn, void *context);

/* Reads `row->id`. False, and an empty record, if there is none or it has expired. */
bool txn_get(struct txn *txn, struct row *row);
/* A row with a family must have been read in this transaction. To delete, put one that expired. */
void txn_put(struct txn *txn, struct row *row);
bool txn_is_full(struct txn *txn, uint32_t family);
/* Visits bans that are in force; the rows have no id. */
void txn_each_ban(struct txn *txn, row_visitor *visit, void *context);
