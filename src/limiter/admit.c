/* Between a decision and the app: a leaky bucket's delay, and the slots of `concurrent`. */
#include <assert.h>

#include "limiter/bucket.h"
#include "limiter/limiter.h"
#include "queue/slots.h"
#include "util/log.h"
#include "util/number.h"

/* Nobody can know when a slot will be free. */
#define BUSY_RETRY SECOND

/* Who asks for a claim. */
struct claimant {
    const struct reading *reading;
    int64_t slots; /* what a dry run would have held it to */
};

/* What a request asks of the queue, and on behalf of which readings. */
struct needs {
    struct seat_wish wish;
    struct claimant claimants[SEAT_CLAIMS_MAX];
    const struct reading *first; /* the first enforced one with a claim or a delay */
    bool too_many;
};

static void add_claim(struct needs *needs, const struct reading *reading, struct claim claim)
{
    struct seat_wish *wish = &needs->wish;
    const bool dry_run = reading->quota->limit->dry_run;
    if (wish->claim_count == SEAT_CLAIMS_MAX) {
        needs->too_many = needs->too_many || !dry_run;
        return;
    }
    needs->claimants[wish->claim_count] = (struct claimant){reading, claim.slots};
    if (dry_run)
        claim.slots = claim.queue = UINT32_MAX;
    wish->claims[wish->claim_count++] = claim;
}

static void add_claims(struct needs *needs, const struct reading *reading)
{
    const struct bucket_quota *quota = reading->quota;
    const struct limit *limit = quota->limit;
    const bool for_all = limit_counts_per(limit, PER_ALL);
    /* Plans divide a rate. Slots are the machine's, so all plans share them. */
    const uint64_t pool = scoped_id(limit, quota->is_ceiling ? SCOPE_CEILING_SLOTS : SCOPE_SLOTS,
                                    for_all ? 0 : quota->label.hash);
    const uint32_t slots = (uint32_t)quota->slots;
    const int64_t queue = limit->slot_queue * (quota->is_ceiling ? limit->values_per_address : 1);
    add_claim(needs, reading,
              (struct claim){pool, quota->is_ceiling ? 0 : limit->host_id, slots,
                             (uint32_t)min64(queue, UINT32_MAX)});
    const uint64_t share = hash_pair(pool, needs->wish.client);
    if (for_all && slots > 1) /* one client may take half */
        add_claim(needs, reading, (struct claim){share, 0, (slots + 1) / 2, UINT32_MAX});
    if (!limit->dry_run)
        needs->wish.wait = min64(needs->wish.wait, limit->wait);
}

static void add_needs(struct needs *needs, const struct reading *reading, bool dry_run)
{
    const struct bucket_quota *quota = reading->quota;
    if (quota == NULL || quota->limit->dry_run != dry_run)
        return;
    if (quota->slots > 0)
        add_claims(needs, reading);
    if (!dry_run && needs->first == NULL && (quota->slots > 0 || reading->verdict.delay > 0))
        needs->first = reading;
}

static void list_needs(struct needs *needs, const struct decision *decision)
{
    const struct limiter *limiter = decision->limiter;
    needs->wish.rank = decision->client.rank;
    needs->wish.client = store_hash(limiter->store, decision->client.label);
    needs->wish.delay = decision->delay;
    needs->wish.wait = NUMBER_HUGE;
    needs->wish.max_waiting = limiter->config->server.max_waiting;
    /* Dry runs come second, so that they never take the place of a claim in earnest. */
    for (int dry_run = 0; dry_run <= 1; dry_run++) {
        for (size_t i = 0; i < decision->rulings.count; i++) {
            add_needs(needs, &decision->rulings.items[i].own, dry_run);
            add_needs(needs, &decision->rulings.items[i].ceiling, dry_run);
        }
    }
}

static bool wants_seat(const struct decision *decision)
{
    bool wants = decision->delay > 0;
    for (size_t i = 0; i < decision->rulings.count; i++)
        wants = wants || decision->rulings.items[i].own.quota->slots > 0;
    return wants && decision->answer == ANSWER_PASS;
}

/* Revises a decision, so that the bucket of `quota` refuses. */
static void refuse(struct decision *decision, const struct bucket_quota *quota,
                   enum refusal refusal)
{
    struct ruling *ruling = decision_revise(decision);
    while (ruling->limit != quota->limit)
        ruling++;
    struct reading *reading = quota->is_ceiling ? &ruling->ceiling : &ruling->own;
    reading->refusal = refusal;
    reading->verdict = (struct verdict){.retry = max64(reading->verdict.delay, BUSY_RETRY)};
    decision_conclude(decision);
}

static struct admission turn_away(const struct decision *decision, const struct reading *reading,
                                  enum refusal refusal)
{
    assert(reading != NULL && !reading->quota->limit->dry_run);
    struct admission admission = {.decision = limiter_cancel(decision)};
    refuse(&admission.decision, reading->quota, refusal);
    return admission;
}

static struct admission let_in(const struct decision *decision, const struct needs *needs,
                               const struct seating *seating)
{
    struct admission admission = {*decision, seating->seat, seating->waited};
    for (size_t i = 0; i < needs->wish.claim_count; i++) {
        const struct reading *reading = needs->claimants[i].reading;
        if (reading->quota->limit->dry_run && reading->refusal == NOT_REFUSED &&
            seating->running[i] > needs->claimants[i].slots)
            refuse(&admission.decision, reading->quota, REFUSED_BUSY);
    }
    if (needs->wish.claim_count == 0) {
        limiter_leave(&admission);
        admission.seat = NULL;
    }
    return admission;
}

/* A worker was stopped while it held the queue's lock. A delay can be kept without the queue. */
static struct admission do_without_queue(const struct decision *decision, const struct needs *needs)
{
    if (log_once(decision->limiter->store->host, LOG_QUEUE_STUCK, 0))
        log_line("a process holds the queue's lock and does not finish, so no slot can be had");
    const struct reading *claimant = needs->claimants[0].reading;
    if (claimant != NULL && !claimant->quota->limit->dry_run)
        return turn_away(decision, claimant, REFUSED_STORE);
    clock_sleep(decision->tick + decision->delay - clock_boot());
    return (struct admission){.decision = *decision};
}

struct admission limiter_admit(const struct decision *decision)
{
    if (!wants_seat(decision))
        return (struct admission){.decision = *decision};
    struct needs needs = {0};
    list_needs(&needs, decision);
    struct host *host = decision->limiter->store->host;
    if (needs.too_many) {
        if (log_once(host, LOG_TOO_MANY_CLAIMS, 0))
            log_line("too many limits with concurrent apply to one request, so it is refused");
        return turn_away(decision, needs.first, REFUSED_STORE);
    }
    const struct seating seating =
        slots_enter(host, &needs.wish, decision->limiter->config->store.timeout);
    if (seating.seat != NULL)
        return let_in(decision, &needs, &seating);
    if (seating.broken)
        return do_without_queue(decision, &needs);
    if (needs.first == NULL) /* only dry runs wanted the seat */
        return (struct admission){.decision = *decision};
    const bool is_full = seating.full_claim != NO_CLAIM;
    return turn_away(decision, is_full ? needs.claimants[seating.full_claim].reading : needs.first,
                     REFUSED_BUSY);
}

void limiter_leave(const struct admission *admission)
{
    if (admission->seat != NULL)
        slots_leave(admission->decision.limiter->store->host, admission->seat);
}
