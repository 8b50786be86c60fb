/* After the app has answered: refunds, and deposits replaced by what was measured. */
#include <assert.h>

#include "limiter/bucket.h"
#include "limiter/limiter.h"
#include "util/number.h"

enum { NOT_KNOWN_YET = -1 };

struct correction {
    size_t ruling;
    int64_t cost;
    bool refunded;
    struct balance own;
    struct balance ceiling;
};

struct settling {
    const struct decision *decision;
    struct correction *items;
    size_t count;
};

static struct balance correct(struct txn *txn, const struct decision *decision,
                              const struct reading *reading, int64_t cost)
{
    struct bucket bucket;
    if (cost > reading->cost) {
        /* Not always the bucket that took the deposit: overflow may have begun or ended since. */
        bucket_find(&bucket, txn, decision, reading);
        meter_charge(&bucket.meter, cost - reading->cost);
        bucket_save(&bucket);
    } else if (bucket_open(&bucket, txn, reading->bucket, &reading->quota->rate)) {
        bucket.row.family = reading->overflowed ? 0 : limit_family(reading->quota->limit);
        meter_give_back(&bucket.meter, reading->receipt, reading->cost - cost);
        bucket_save(&bucket);
    }
    struct balance balance = meter_balance(&bucket.meter);
    if (balance.rises > 0) /* a balance is as of the decision */
        balance.rises += txn->at.now - decision->at.now;
    return balance;
}

static void correct_all(struct txn *txn, void *context)
{
    const struct settling *settling = context;
    const struct decision *decision = settling->decision;
    for (size_t i = 0; i < settling->count; i++) {
        struct correction *correction = &settling->items[i];
        const struct ruling *ruling = &decision->rulings.items[correction->ruling];
        assert(ruling->paid);
        correction->own = correct(txn, decision, &ruling->own, correction->cost);
        if (ruling->ceiling.is_metered)
            correction->ceiling = correct(txn, decision, &ruling->ceiling, correction->cost);
        if (correction->refunded)
            bucket_trust_address(txn, decision, ruling->own.quota);
    }
}

/* Stores the corrections, and then revises a copy of their decision by them. */
static void apply(struct settling *settling, struct decision *copy,
                  bool (*amend)(struct store *, enum tier_name, job_function *, void *))
{
    if (settling->count == 0 || !amend(copy->limiter->store, copy->tier, correct_all, settling))
        return;
    struct ruling *rulings = decision_revise(copy);
    for (size_t i = 0; i < settling->count; i++) {
        const struct correction *correction = &settling->items[i];
        struct ruling *ruling = &rulings[correction->ruling];
        ruling->paid = correction->cost > 0;
        ruling->own.cost = ruling->ceiling.cost = correction->cost;
        ruling->own.balance = correction->own;
        ruling->ceiling.balance = correction->ceiling;
    }
}

static int64_t measured_cost(const struct ruling *ruling, const struct usage *usage)
{
    const enum unit unit = ruling->limit->unit;
    const bool known_from_head = unit == UNIT_REQUESTS || unit == UNIT_REPORTED;
    if (!usage->complete && (!known_from_head || response_tests_need_body(&ruling->limit->refund)))
        return NOT_KNOWN_YET;
    const int64_t by_unit[] = {
        [UNIT_REQUESTS] = ruling->own.cost, [UNIT_CPU_MS] = usage->cpu_ms,
        [UNIT_TIME_MS] = usage->time_ms,    [UNIT_BYTES] = usage->bytes,
        [UNIT_REPORTED] = usage->reported,
    };
    return by_unit[unit] >= 0 ? min64(by_unit[unit], RATE_AMOUNT_MAX) : ruling->own.cost;
}

struct settlement limiter_settle(const struct settlement *earlier, const struct usage *usage)
{
    const struct decision *decision = &earlier->decision;
    struct settling settling = {.decision = decision};
    bool *is_final = arena_alloc(decision->arena, decision->rulings.count * sizeof *is_final);
    for (size_t i = 0; i < decision->rulings.count; i++) {
        const struct ruling *ruling = &decision->rulings.items[i];
        is_final[i] = !ruling->paid || (earlier->is_final != nullptr && earlier->is_final[i]);
        if (is_final[i])
            continue;
        const bool refunded = response_passes_any(usage->response, &ruling->limit->refund);
        const int64_t cost = refunded ? 0 : measured_cost(ruling, usage);
        is_final[i] = cost != NOT_KNOWN_YET;
        if (is_final[i] && cost != ruling->own.cost)
            *ARENA_APPEND(decision->arena, &settling) =
                (struct correction){.ruling = i, .cost = cost, .refunded = refunded};
    }
    struct settlement settlement = {*decision, is_final};
    apply(&settling, &settlement.decision, store_amend);
    return settlement;
}

struct decision limiter_cancel(const struct decision *decision)
{
    struct settling settling = {.decision = decision};
    for (size_t i = 0; i < decision->rulings.count; i++) {
        if (decision->rulings.items[i].paid)
            *ARENA_APPEND(decision->arena, &settling) = (struct correction){.ruling = i};
    }
    struct decision cancelled = *decision;
    apply(&settling, &cancelled, store_give_back);
    return cancelled;
}
