/* After the app has answered: refunds, and deposits replaced by what was measured. */
#include "limiter/bucket.h"
#include "util/number.h"

#define TRUST_TIME (30 * DAY)

enum { NOT_KNOWN_YET = -1 };

struct correction {
    struct charge *charge;
    int64_t cost;
    bool refunded;
    struct standing standing;
};

struct settling {
    const struct decision *decision;
    struct correction *items;
    size_t count;
};

static void correct(struct txn *txn, const struct decision *decision, struct correction *correction)
{
    const struct charge *charge = correction->charge;
    struct bucket bucket;
    bucket_open(&bucket, txn, charge->bucket, &charge->rate);
    bucket.row.family = charge->overflowed ? 0 : limit_family(charge->limit);
    if (correction->cost > charge->cost)
        meter_charge(&bucket.meter, correction->cost - charge->cost);
    else
        meter_give_back(&bucket.meter, charge->receipt, charge->cost - correction->cost);
    bucket_save(&bucket);
    correction->standing = meter_standing(&bucket.meter);
    if (correction->standing.rises > 0) /* a standing is as of the decision */
        correction->standing.rises += txn->at.now - decision->at.now;

    if (correction->refunded && charge_earns_trust(decision, charge)) {
        struct row trust = {.id = trust_id(decision, charge)};
        trust.record.expires = txn->at.now + TRUST_TIME;
        txn_put(txn, &trust);
    }
}

static void correct_all(struct txn *txn, void *context)
{
    const struct settling *settling = context;
    for (size_t i = 0; i < settling->count; i++)
        correct(txn, settling->decision, &settling->items[i]);
}

static void apply(const struct decision *decision, struct settling *settling)
{
    if (settling->count == 0 ||
        !store_amend(decision->limiter->store, decision->tier, correct_all, settling))
        return;
    for (size_t i = 0; i < settling->count; i++) {
        settling->items[i].charge->cost = settling->items[i].cost;
        settling->items[i].charge->standing = settling->items[i].standing;
    }
}

static int64_t measured_cost(const struct charge *charge, const struct usage *usage)
{
    const enum unit unit = charge->limit->unit;
    const bool known_from_head = unit == UNIT_REQUESTS || unit == UNIT_REPORTED;
    if (!usage->complete && (!known_from_head || response_tests_need_body(&charge->limit->refund)))
        return NOT_KNOWN_YET;
    const int64_t by_unit[] = {
        [UNIT_REQUESTS] = charge->cost,    [UNIT_CPU_MS] = usage->cpu_ms,
        [UNIT_TIME_MS] = usage->time_ms,   [UNIT_BYTES] = usage->bytes,
        [UNIT_REPORTED] = usage->reported,
    };
    return by_unit[unit] >= 0 ? min64(by_unit[unit], RATE_AMOUNT_MAX) : charge->cost;
}

void limiter_settle(struct decision *decision, const struct usage *usage)
{
    struct settling settling = {.decision = decision};
    for (size_t i = 0; i < decision->charges.count; i++) {
        struct charge *charge = &decision->charges.items[i];
        if (!charge->paid || charge->settled)
            continue;
        const bool refunded = response_passes_any(usage->response, &charge->limit->refund);
        const int64_t cost = refunded ? 0 : measured_cost(charge, usage);
        charge->settled = cost != NOT_KNOWN_YET;
        if (charge->settled && cost != charge->cost)
            *ARENA_APPEND(decision->arena, &settling) =
                (struct correction){.charge = charge, .cost = cost, .refunded = refunded};
    }
    apply(decision, &settling);
}

void limiter_cancel(struct decision *decision)
{
    struct settling settling = {.decision = decision};
    for (size_t i = 0; i < decision->charges.count; i++) {
        struct charge *charge = &decision->charges.items[i];
        if (charge->paid && !charge->settled)
            *ARENA_APPEND(decision->arena, &settling) = (struct correction){.charge = charge};
        charge->paid = false;
    }
    apply(decision, &settling);
}
