/* Between a decision and the app: a leaky bucket's delay, and the slots of `concurrent`. */
#include <assert.h>

#include "limiter/bucket.h"
#include "queue/slots.h"
#include "util/log.h"
#include "util/number.h"

/* Nobody can know when a slot will be free. */
#define BUSY_RETRY SECOND

struct admission {
    struct seat_wish wish;
    struct {
        struct charge *charge;
        int64_t slots; /* what a dry run would have held it to */
    } sources[SEAT_CLAIMS_MAX];
    struct charge *first; /* the first enforced limit with a claim or a delay */
    bool too_many;
};

static void add_claim(struct admission *admission, struct charge *charge, struct claim claim)
{
    struct seat_wish *wish = &admission->wish;
    if (wish->claim_count == SEAT_CLAIMS_MAX) {
        admission->too_many = admission->too_many || !charge->limit->dry_run;
        return;
    }
    admission->sources[wish->claim_count].charge = charge;
    admission->sources[wish->claim_count].slots = claim.slots;
    if (charge->limit->dry_run)
        claim.slots = claim.queue = UINT32_MAX;
    wish->claims[wish->claim_count++] = claim;
}

static void add_claims(struct admission *admission, struct charge *charge)
{
    const struct limit *limit = charge->limit;
    const bool is_ceiling = charge->role == ROLE_CEILING;
    const bool for_all = limit_counts_per(limit, PER_ALL);
    /* Lanes divide a rate. Slots are the machine's, so all plans share them. */
    const uint64_t pool = note_id(limit, is_ceiling ? NOTE_CEILING_POOL : NOTE_POOL,
                                  for_all ? 0 : charge->label_hash);
    const uint32_t slots = (uint32_t)charge->slots;
    const int64_t queue = limit->slot_queue * (is_ceiling ? limit->values_per_address : 1);
    add_claim(admission, charge,
              (struct claim){pool, is_ceiling ? 0 : limit->name_id, slots,
                             (uint32_t)min64(queue, UINT32_MAX)});
    if (for_all && slots > 1)
        add_claim(admission, charge,
                  (struct claim){hash_pair(pool, admission->wish.client), 0, (slots + 1) / 2,
                                 UINT32_MAX});
    if (!limit->dry_run)
        admission->wish.wait = min64(admission->wish.wait, limit->wait);
}

static void plan_admission(const struct decision *decision, struct admission *admission)
{
    *admission = (struct admission){
        .wish = {
            .rank = decision->client.rank,
            .client = store_hash(decision->limiter->store, decision->client.label),
            .delay = decision->delay,
            .wait = NUMBER_HUGE,
            .max_waiting = decision->limiter->config->server.max_waiting,
        }};
    /* Dry runs come second, so that they never take the place of a claim in earnest. */
    for (int dry_run = 0; dry_run <= 1; dry_run++) {
        for (size_t i = 0; i < decision->charges.count; i++) {
            struct charge *charge = &decision->charges.items[i];
            if (charge->limit->dry_run != dry_run)
                continue;
            if (charge->slots > 0)
                add_claims(admission, charge);
            if (!dry_run && !admission->first && (charge->slots > 0 || charge->verdict.delay > 0))
                admission->first = charge;
        }
    }
}

static bool wants_seat(const struct decision *decision)
{
    bool wants = decision->delay > 0;
    for (size_t i = 0; i < decision->charges.count; i++)
        wants = wants || decision->charges.items[i].slots > 0;
    return wants && decision->answer == ANSWER_PASS;
}

static void turn_away(struct decision *decision, struct charge *charge, enum refusal refusal)
{
    assert(charge != NULL);
    limiter_cancel(decision);
    charge->refusal = refusal;
    charge->verdict = (struct verdict){.retry = max64(charge->verdict.delay, BUSY_RETRY)};
    decision_conclude(decision);
}

static void note_seating(const struct admission *admission, const struct seating *seating)
{
    for (size_t i = 0; i < admission->wish.claim_count; i++) {
        struct charge *charge = admission->sources[i].charge;
        if (!charge->limit->dry_run) {
            charge->waited = seating->waited;
        } else if (seating->running[i] > admission->sources[i].slots && !charge->refusal) {
            charge->refusal = REFUSED_BUSY;
            charge->verdict.retry = BUSY_RETRY;
        }
    }
}

/* A worker that is stopped while it holds the queue's lock is a failure of the store. */
static void carry_on_without_queue(struct decision *decision, const struct admission *admission)
{
    if (log_once(decision->limiter->store->host, LOG_QUEUE_STUCK, 0))
        log_line("a process holds the queue's lock and does not finish, so on_error applies");
    for (size_t i = 0; i < admission->wish.claim_count; i++) {
        struct charge *charge = admission->sources[i].charge;
        if (charge->limit->on_error == ON_ERROR_DENY && !charge->limit->dry_run) {
            turn_away(decision, charge, REFUSED_STORE);
            return;
        }
    }
    clock_sleep(decision->tick + decision->delay - clock_boot());
}

void limiter_admit(struct decision *decision)
{
    if (!wants_seat(decision))
        return;
    struct admission admission;
    plan_admission(decision, &admission);
    struct host *host = decision->limiter->store->host;
    if (admission.too_many && admission.first != NULL) {
        if (log_once(host, LOG_TOO_MANY_CLAIMS, 0))
            log_line("too many limits with concurrent apply to one request, so it is refused");
        turn_away(decision, admission.first, REFUSED_STORE);
        return;
    }
    const struct seating seating =
        slots_enter(host, &admission.wish, decision->limiter->config->store.timeout);
    decision->seat = seating.seat;
    if (seating.seat != NULL)
        note_seating(&admission, &seating);
    else if (seating.broken)
        carry_on_without_queue(decision, &admission);
    else if (seating.full_claim != NO_CLAIM)
        turn_away(decision, admission.sources[seating.full_claim].charge, REFUSED_BUSY);
    else if (admission.first != NULL)
        turn_away(decision, admission.first, REFUSED_BUSY);
    if (admission.wish.claim_count == 0)
        limiter_leave(decision);
}

void limiter_leave(struct decision *decision)
{
    if (decision->seat != NULL)
        slots_leave(decision->limiter->store->host, decision->seat);
    decision->seat = NULL;
}
