/* The decision: every limit is judged, and then all are charged or none, in one transaction. */
#include "limiter/ban.h"
#include "limiter/bucket.h"
#include "limiter/limiter.h"
#include "util/number.h"

enum { RULINGS_ON_STACK = 4 };

struct ruling_buckets {
    struct bucket own;
    struct bucket ceiling;
};

struct judging {
    struct decision *decision;
    struct ruling *rulings;
    struct ruling_buckets *buckets;
    bool peek;
};

static void judge_bucket(struct txn *txn, const struct decision *decision, struct reading *reading,
                         struct bucket *bucket)
{
    if (!reading->is_metered)
        return;
    reading->overflowed = bucket_find(bucket, txn, decision, reading);
    reading->bucket = bucket->row.id;
    reading->verdict = meter_judge(&bucket->meter, reading->cost);
    reading->refusal = reading->verdict.allowed ? NOT_REFUSED : REFUSED_RATE;
}

static void judge(struct txn *txn, const struct decision *decision, struct ruling *ruling,
                  struct ruling_buckets *buckets)
{
    struct reading *own = &ruling->own;
    judge_bucket(txn, decision, own, &buckets->own);
    judge_bucket(txn, decision, &ruling->ceiling, &buckets->ceiling);
    const int64_t banned = own->is_metered ? ban_time_left(txn, decision, own->quota) : 0;
    if (banned > 0) {
        own->refusal = REFUSED_BAN;
        own->verdict = (struct verdict){.retry = max64(banned, own->verdict.retry)};
    }
}

static void close_bucket(struct reading *reading, struct bucket *bucket, bool paid)
{
    if (!reading->is_metered)
        return;
    if (paid) {
        reading->receipt = meter_charge(&bucket->meter, reading->cost);
        bucket_save(bucket);
    }
    reading->balance = meter_balance(&bucket->meter);
}

static void judge_and_charge(struct txn *txn, void *context)
{
    const struct judging *judging = context;
    struct decision *decision = judging->decision;
    decision->at = txn->at;
    bool pay = !judging->peek;
    for (size_t i = 0; i < decision->rulings.count; i++) {
        judge(txn, decision, &judging->rulings[i], &judging->buckets[i]);
        pay = pay && !ruling_refuses(&judging->rulings[i]);
    }
    for (size_t i = 0; i < decision->rulings.count; i++) {
        struct ruling *ruling = &judging->rulings[i];
        ruling->paid =
            pay && ruling->own.is_metered && ruling->own.cost > 0 && !ruling_objects(ruling);
        close_bucket(&ruling->own, &judging->buckets[i].own, ruling->paid);
        close_bucket(&ruling->ceiling, &judging->buckets[i].ceiling, ruling->paid);
    }
}

/* Forgets what a tier that failed has said, and takes what on_error says instead. */
static void fall_back(struct reading *reading)
{
    if (!reading->is_metered)
        return;
    const enum on_error on_error = reading->quota->limit->on_error;
    const bool denies = on_error == ON_ERROR_DENY && reading->cost > 0;
    reading->refusal = denies ? REFUSED_STORE : NOT_REFUSED;
    reading->verdict = (struct verdict){.retry = denies ? SECOND : 0};
    /* A rate of 0 needs no store to be kept. */
    reading->is_metered = on_error == ON_ERROR_LOCAL || reading->quota->rate.amount == 0;
}

static void apply_on_error(struct ruling *rulings, size_t count)
{
    bool denied = false;
    for (size_t i = 0; i < count; i++) {
        rulings[i].paid = false;
        fall_back(&rulings[i].own);
        fall_back(&rulings[i].ceiling);
        denied = denied || ruling_refuses(&rulings[i]);
    }
    for (size_t i = 0; i < count && denied; i++) /* nothing is known of how they stand */
        rulings[i].own.is_metered = rulings[i].ceiling.is_metered = false;
}

static bool needs_store(const struct decision *decision)
{
    for (size_t i = 0; i < decision->rulings.count; i++) {
        if (decision->rulings.items[i].own.is_metered)
            return true;
    }
    return false;
}

static bool is_all_local(const struct decision *decision)
{
    for (size_t i = 0; i < decision->rulings.count; i++) {
        const struct ruling *ruling = &decision->rulings.items[i];
        if (ruling->own.is_metered && ruling->limit->on_error != ON_ERROR_LOCAL)
            return false;
    }
    return true;
}

static void ask_store(struct decision *decision, struct ruling *rulings, bool peek)
{
    struct store *store = decision->limiter->store;
    struct ruling_buckets few[RULINGS_ON_STACK];
    const size_t count = decision->rulings.count;
    struct judging judging = {
        .decision = decision,
        .rulings = rulings,
        .buckets = count <= COUNT_OF(few) ? few : arena_alloc(decision->arena, count * sizeof *few),
        .peek = peek,
    };
    for (enum tier_name tier = store->first_tier; tier < TIERS && needs_store(decision); tier++) {
        decision->tier = tier;
        const enum store_result result = store_run_on(store, tier, judge_and_charge, &judging);
        if (result == STORE_COMMITTED)
            return;
        if (result == STORE_UNCOMMITTED) {
            decision->tier = TIER_MEMORY;
            if (is_all_local(decision))
                return;
            limiter_cancel(decision);
        }
        apply_on_error(rulings, count);
    }
}

static void start_reading(struct reading *reading, const struct bucket_quota *quota, int64_t cost)
{
    reading->quota = quota;
    reading->cost = cost;
    reading->is_metered = quota->rate.amount != RATE_UNLIMITED;
}

static void decide(struct decision *decision, const struct charges *charges, unsigned options)
{
    const struct store *store = decision->limiter->store;
    struct ruling *rulings = arena_alloc(decision->arena, charges->count * sizeof *rulings);
    for (size_t i = 0; i < charges->count; i++) {
        const struct charge *charge = &charges->items[i];
        rulings[i].limit = charge->own.limit;
        start_reading(&rulings[i].own, &charge->own, charge->cost);
        if (charge->ceiling.limit != nullptr)
            start_reading(&rulings[i].ceiling, &charge->ceiling, charge->cost);
    }
    decision->rulings.items = rulings;
    decision->rulings.count = charges->count;
    ask_store(decision, rulings, options & DECIDE_PEEK);
    decision->tick = store_tick(store);
    /* Headers and statistics go by this host's clock, whatever Redis's says. */
    if (store->clock == nullptr)
        decision->at.wall = clock_wall();
    for (size_t i = 0; i < charges->count && !(options & (DECIDE_PEEK | DECIDE_PATIENT)); i++)
        ban_count_refusal(decision, &rulings[i]);
    decision_conclude(decision);
}

struct decision limiter_decide(const struct limiter *limiter, struct request *request,
                               unsigned options)
{
    struct decision decision = ban_screen(limiter, request);
    if (decision.answer == ANSWER_BANNED)
        return decision;
    const struct charges charges =
        charges_of(limiter, &decision.client, request, !(options & DECIDE_NO_SLOTS));
    const int64_t started = clock_boot_us();
    decide(&decision, &charges, options);
    if (!(options & DECIDE_PEEK))
        stats_time(host_stats(limiter->store->host), clock_boot_us() - started);
    return decision;
}

struct decision limiter_take(const struct limiter *limiter, struct arena *arena, const char *client,
                             const struct limit *limit, int64_t cost, unsigned options)
{
    struct decision decision = {
        .limiter = limiter,
        .arena = arena,
        .client = client_of_text(limiter->config, limiter->store, arena, client),
        .path = "",
    };
    const struct label label = label_of(limiter->store, arena, &decision.client, nullptr, limit);
    struct charges charges = {};
    if (!decision.client.exempt)
        *ARENA_APPEND(arena, &charges) = (struct charge){
            .cost = cost,
            .own = quota_of(limit, limit_allowance(limit, decision.client.plan), label, false),
        };
    decide(&decision, &charges, options);
    return decision;
}
