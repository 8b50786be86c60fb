/* The decision: every limit is judged, and then all are charged or none, in one transaction. */
#include <string.h>

#include "client/client.h"
#include "client/label.h"
#include "limiter/ban.h"
#include "limiter/bucket.h"
#include "limiter/charges.h"
#include "util/number.h"

enum { BUCKETS_ON_STACK = 4 };

struct judging {
    struct decision *decision;
    struct bucket *buckets; /* one for each charge */
    bool peek;
};

/* An address that has logged in to an account has its own bucket for it, out of strangers' reach.
 */
static uint64_t owner_hash(struct txn *txn, const struct decision *decision,
                           const struct charge *charge)
{
    if (!charge_earns_trust(decision, charge) ||
        !txn_get(txn, &(struct row){.id = trust_id(decision, charge)}))
        return charge->label_hash;
    const struct limiter *limiter = decision->limiter;
    return store_hash(limiter->store, label_join(limiter, decision->arena, charge->label,
                                                 decision->client.address));
}

static void open_bucket(struct txn *txn, const struct decision *decision, struct charge *charge,
                        struct bucket *bucket)
{
    const uint64_t owner = owner_hash(txn, decision, charge);
    const uint32_t family = limit_family(charge->limit);
    bucket_open(bucket, txn,
                bucket_id(charge->limit, &charge->rate, charge->role == ROLE_CEILING, owner),
                &charge->rate);
    bucket->row.family = family;
    const bool is_stranger = charge->role != ROLE_SHARED && owner == charge->label_hash &&
                             strcmp(decision->client.plan, PLAN_ANONYMOUS) == 0;
    charge->overflowed = !bucket->row.stored && is_stranger && charge->rate.amount > 0 &&
                         charge->cost > 0 && txn_is_full(txn, family);
    if (charge->overflowed)
        bucket_open(bucket, txn, overflow_id(charge), &charge->rate);
    charge->bucket = bucket->row.id;
}

static void judge(struct txn *txn, const struct decision *decision, struct charge *charge,
                  struct bucket *bucket)
{
    open_bucket(txn, decision, charge, bucket);
    charge->verdict = meter_judge(&bucket->meter, charge->cost);
    charge->refusal = charge->verdict.allowed ? NOT_REFUSED : REFUSED_RATE;
    charge->paid = false;
    const int64_t banned = charge->role != ROLE_CEILING ? ban_time_left(txn, decision, charge) : 0;
    if (banned > 0) {
        charge->refusal = REFUSED_BAN;
        charge->verdict = (struct verdict){.retry = max64(banned, charge->verdict.retry)};
    }
}

/* A limit's own charge and its ceiling stand or fall together, in a dry run too. */
static bool limit_objects(const struct decision *decision, size_t i)
{
    const struct charge *charge = &decision->charges.items[i];
    const struct charge *other = charge->role == ROLE_CEILING ? charge - 1 : charge + 1;
    const bool paired = charge->role == ROLE_CEILING ||
                        (i + 1 < decision->charges.count && other->role == ROLE_CEILING);
    return charge->refusal != NOT_REFUSED || (paired && other->refusal != NOT_REFUSED);
}

static void judge_and_charge(struct txn *txn, void *context)
{
    const struct judging *judging = context;
    struct decision *decision = judging->decision;
    decision->at = txn->at;
    bool pay = !judging->peek;
    for (size_t i = 0; i < decision->charges.count; i++) {
        struct charge *charge = &decision->charges.items[i];
        if (charge_has_rate(charge))
            judge(txn, decision, charge, &judging->buckets[i]);
        pay = pay && !charge_refuses(charge);
    }
    for (size_t i = 0; i < decision->charges.count; i++) {
        struct charge *charge = &decision->charges.items[i];
        struct bucket *bucket = &judging->buckets[i];
        if (!charge_has_rate(charge))
            continue;
        charge->paid = pay && charge->cost > 0 && !limit_objects(decision, i);
        if (charge->paid) {
            charge->receipt = meter_charge(&bucket->meter, charge->cost);
            bucket_save(bucket);
        }
        charge->standing = meter_standing(&bucket->meter);
    }
}

/* Returns whether any charge is left for the next tier to judge. */
static bool apply_on_error(struct decision *decision)
{
    bool denied = false;
    bool any_left = false;
    for (size_t i = 0; i < decision->charges.count; i++) {
        struct charge *charge = &decision->charges.items[i];
        const enum on_error on_error = charge->limit->on_error;
        charge->paid = false;
        charge->refusal = NOT_REFUSED;
        charge->verdict = (struct verdict){0};
        if (!charge_has_rate(charge))
            continue;
        if (on_error == ON_ERROR_DENY && charge->cost > 0) {
            charge->refusal = REFUSED_STORE;
            charge->verdict.retry = SECOND;
        }
        /* A rate of 0 needs no store to be kept. */
        charge->waived = on_error != ON_ERROR_LOCAL && charge->rate.amount > 0;
        denied = denied || charge_refuses(charge);
        any_left = any_left || !charge->waived;
    }
    for (size_t i = 0; i < decision->charges.count && denied; i++)
        decision->charges.items[i].waived = true; /* nothing is known of how it stands */
    return any_left && !denied;
}

static bool needs_store(const struct decision *decision)
{
    for (size_t i = 0; i < decision->charges.count; i++) {
        if (charge_has_rate(&decision->charges.items[i]))
            return true;
    }
    return false;
}

static bool is_all_local(const struct decision *decision)
{
    for (size_t i = 0; i < decision->charges.count; i++) {
        const struct charge *charge = &decision->charges.items[i];
        if (charge_has_rate(charge) && charge->limit->on_error != ON_ERROR_LOCAL)
            return false;
    }
    return true;
}

static void ask_store(struct decision *decision, bool peek)
{
    struct store *store = decision->limiter->store;
    struct bucket few[BUCKETS_ON_STACK];
    const size_t count = decision->charges.count;
    struct judging judging = {
        .decision = decision,
        .buckets = count <= COUNT_OF(few) ? few : arena_alloc(decision->arena, count * sizeof *few),
        .peek = peek,
    };
    for (decision->tier = store->first_tier;; decision->tier++) {
        const enum store_result result =
            store_run_on(store, decision->tier, judge_and_charge, &judging);
        if (result == STORE_COMMITTED)
            return;
        if (result == STORE_UNCOMMITTED && is_all_local(decision)) {
            decision->tier = TIER_MEMORY;
            return;
        }
        if (result == STORE_UNCOMMITTED)
            limiter_cancel(decision);
        if (!apply_on_error(decision) || decision->tier == TIER_MEMORY)
            return;
    }
}

void decision_conclude(struct decision *decision)
{
    for (size_t i = 0; i < decision->charges.count; i++) {
        const struct charge *charge = &decision->charges.items[i];
        if (!charge->limit->dry_run)
            decision->delay = max64(decision->delay, charge->verdict.delay);
        if (charge_refuses(charge) &&
            (!decision->refuser || charge->verdict.retry > decision->retry)) {
            decision->answer = ANSWER_REFUSE;
            decision->refuser = charge;
            decision->retry = charge->verdict.retry;
        }
    }
    if (decision->answer != ANSWER_PASS)
        decision->delay = 0;
}

static void decide_charges(struct decision *decision, unsigned options)
{
    if (needs_store(decision))
        ask_store(decision, options & DECIDE_PEEK);
    decision->tick = store_tick(decision->limiter->store);
    /* Headers and statistics go by this host's clock, whatever Redis's says. */
    if (decision->limiter->store->clock == NULL)
        decision->at.wall = clock_wall();
    for (size_t i = 0; i < decision->charges.count && !(options & (DECIDE_PEEK | DECIDE_PATIENT));
         i++) {
        if (decision->charges.items[i].refusal == REFUSED_RATE)
            ban_count_refusal(decision, &decision->charges.items[i]);
    }
    decision_conclude(decision);
}

static bool is_banned_by_hand(struct decision *decision)
{
    const struct origin *origin = &decision->client.origin;
    for (size_t i = 0; i < origin->candidates.count; i++) {
        if (!registry_find_ban(decision->limiter->store->registry, &origin->candidates.items[i],
                               &decision->ban))
            continue;
        decision->answer = ANSWER_BANNED;
        decision->at.wall = clock_wall();
        decision->retry =
            decision->ban.until ? decision->ban.until - decision->at.wall : RETRY_NEVER;
        return true;
    }
    return false;
}

void limiter_decide(const struct limiter *limiter, struct request *request, unsigned options,
                    struct decision *decision)
{
    *decision = (struct decision){
        .limiter = limiter,
        .arena = request->arena,
        .client = client_of_request(limiter, request),
        .path = request->paths[0],
    };
    if (is_banned_by_hand(decision))
        return;
    if (!decision->client.exempt)
        charges_find(decision, request);
    for (size_t i = 0; i < decision->charges.count && (options & DECIDE_NO_SLOTS); i++)
        decision->charges.items[i].slots = 0;
    const int64_t started = clock_boot_us();
    decide_charges(decision, options);
    if (!(options & DECIDE_PEEK))
        stats_time(host_stats(limiter->store->host), clock_boot_us() - started);
}

void limiter_take(struct decision *decision, const struct limit *limit, int64_t cost,
                  unsigned options)
{
    decision->path = "";
    if (!decision->client.exempt) {
        charges_add(decision, NULL, limit, cost);
        decision->charges.items[0].slots = 0;
    }
    decide_charges(decision, options);
}
