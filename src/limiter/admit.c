/* Between a decision and the app: a leaky bucket's delay, and the slots of `concurrent`. */
#include <assert.h>
#include <string.h>

#include "limiter/bucket.h"
#include "limiter/limiter.h"
#include "util/log.h"
#include "util/number.h"

/* Nobody can know when a slot will be free. */
static constexpr int64_t BUSY_RETRY = SECOND;

/*
 * Apache has 150 workers by default, and they also serve everything that is not ours. One browser
 * may ask for this many at once.
 */
enum { SERVER_WORKERS_HELD_MAX = 100 };

/* What a request asks of the queue, and on behalf of which readings. */
struct needs {
    const struct admission_terms *terms;
    struct seat_wish wish;
    const struct reading *claimants[SEAT_CLAIMS_MAX];
    const struct reading *first; /* the first enforced one with a claim or a delay */
    bool too_many;
    bool is_auto;
    bool has_fixed_claim;
};

static uint64_t hash_of(const char *name)
{
    return name != nullptr ? hash_bytes(0, name, strlen(name)) : 0;
}

static void add_claim(struct needs *needs, const struct reading *reading, struct claim claim)
{
    struct seat_wish *wish = &needs->wish;
    if (wish->claim_count == SEAT_CLAIMS_MAX) {
        needs->too_many = needs->too_many || !claim.is_dry;
        return;
    }
    needs->claimants[wish->claim_count] = reading;
    wish->claims[wish->claim_count++] = claim;
}

static void add_claims(struct needs *needs, const struct reading *reading)
{
    const struct bucket_quota *quota = reading->quota;
    const struct limit *limit = quota->limit;
    const bool for_all = limit_counts_per(limit, PER_ALL);
    const int64_t queue = limit->slot_queue * (quota->is_ceiling ? limit->values_per_address : 1);
    /* Plans divide a rate, but share the slots. Only a FastCGI app has a capacity of its own. */
    const uint64_t app = limit->is_auto ? hash_of(needs->terms->fastcgi) : 0;
    struct claim claim = {
        .pool = scoped_id(limit, quota->is_ceiling ? SCOPE_CEILING_SLOTS : SCOPE_SLOTS,
                          for_all ? app : quota->label.hash),
        .limit = quota->is_ceiling ? 0 : limit->host_id,
        .slots = (uint32_t)quota->slots,
        .queue = (uint16_t)(limit->dry_run ? SEATS_MAX : min64(queue, SEATS_MAX)),
        .is_auto = limit->is_auto,
        .is_dry = limit->dry_run,
    };
    add_claim(needs, reading, claim);
    if (for_all && claim.slots > 1) { /* one client may take half */
        claim.pool = hash_pair(claim.pool, needs->wish.client);
        claim.limit = 0;
        claim.queue = SEATS_MAX;
        claim.is_half = true;
        add_claim(needs, reading, claim);
    }
    needs->is_auto = needs->is_auto || limit->is_auto;
    needs->has_fixed_claim = needs->has_fixed_claim || !(limit->is_auto || limit->dry_run);
    if (!limit->dry_run)
        needs->wish.wait = min64(needs->wish.wait, limit->wait);
}

static void add_needs(struct needs *needs, const struct reading *reading, bool dry_run)
{
    const struct bucket_quota *quota = reading->quota;
    if (quota == nullptr || quota->limit->dry_run != dry_run)
        return;
    if (quota->slots > 0)
        add_claims(needs, reading);
    if (!dry_run && needs->first == nullptr && (quota->slots > 0 || reading->verdict.delay > 0))
        needs->first = reading;
}

static void describe_visit(struct needs *needs, const struct decision *decision)
{
    const struct client *client = &decision->client;
    struct seat_wish *wish = &needs->wish;
    /* The machine is shared out by standing, and only a number of slots goes by rank. */
    const size_t last_rank = decision->limiter->config->plans.count + 1;
    wish->rank = needs->has_fixed_claim || !needs->is_auto ? client->rank : (uint32_t)last_rank;
    wish->standing = client->standing;
    if (client->standing != STANDING_ENGINE && client->key == nullptr && client->user == nullptr &&
        (client->visitor.has_pressed || client->standing == STANDING_COOKIE)) {
        wish->cookie = client->visitor.id;
        wish->cookie_since = client->visitor.since;
    }
    wish->may_get_page = needs->terms->may_get_page;
    if (needs->terms->request != nullptr && wish->claim_count > 0)
        wish->words = words_of(needs->terms->request);
}

static void list_needs(struct needs *needs, const struct decision *decision)
{
    const struct limiter *limiter = decision->limiter;
    needs->wish.client = store_hash(limiter->store, decision->client.label);
    needs->wish.delay = decision->delay;
    needs->wish.wait = NUMBER_HUGE;
    needs->wish.watch = needs->terms->watch;
    const struct server_settings *server = &limiter->config->server;
    needs->wish.max_waiting = needs->wish.max_waiting_long = server->max_waiting;
    if (needs->terms->holds_server_worker && !server->has_max_waiting)
        needs->wish.max_waiting_long = min64(server->max_waiting, SERVER_WORKERS_HELD_MAX);
    /* Dry runs come second, so that they never take the place of a claim in earnest. */
    for (int dry_run = 0; dry_run <= 1; dry_run++) {
        for (size_t i = 0; i < decision->rulings.count; i++) {
            add_needs(needs, &decision->rulings.items[i].own, dry_run);
            add_needs(needs, &decision->rulings.items[i].ceiling, dry_run);
        }
    }
    needs->wish.program = needs->is_auto ? hash_of(needs->terms->cgi) : 0;
    describe_visit(needs, decision);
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
                   enum refusal refusal, int64_t retry)
{
    struct ruling *ruling = decision_revise(decision);
    while (ruling->limit != quota->limit)
        ruling++;
    struct reading *reading = quota->is_ceiling ? &ruling->ceiling : &ruling->own;
    reading->quota = quota;
    reading->refusal = refusal;
    reading->verdict = (struct verdict){.retry = max64(reading->verdict.delay, retry)};
    decision_conclude(decision);
}

static struct admission turn_away(const struct decision *decision, const struct reading *reading,
                                  enum refusal refusal, int64_t auto_slots, int64_t retry)
{
    assert(reading != nullptr && !reading->quota->limit->dry_run);
    struct admission admission = {.decision = limiter_cancel(decision)};
    struct bucket_quota *quota = arena_alloc(decision->arena, sizeof *quota);
    *quota = *reading->quota;
    quota->slots = quota->limit->is_auto ? auto_slots : quota->slots;
    refuse(&admission.decision, quota, refusal, retry);
    return admission;
}

static struct admission let_in(const struct decision *decision, const struct needs *needs,
                               const struct seating *seating)
{
    struct admission admission = {
        .decision = *decision,
        .seat = seating->seat,
        .waited = seating->waited,
        .awaits_taking = needs->is_auto && needs->terms->fastcgi != nullptr,
    };
    for (size_t i = 0; i < needs->wish.claim_count; i++) {
        const struct reading *reading = needs->claimants[i];
        if (seating->is_over[i] && reading->refusal == NOT_REFUSED)
            refuse(&admission.decision, reading->quota, REFUSED_BUSY, BUSY_RETRY);
    }
    if (needs->wish.claim_count == 0) {
        limiter_leave(&admission, 0);
        admission.seat = nullptr;
    }
    return admission;
}

static struct admission turn_away_busy(const struct decision *decision, const struct needs *needs,
                                       const struct seating *seating)
{
    const struct reading *reading =
        seating->obstacle != NO_CLAIM ? needs->claimants[seating->obstacle] : needs->first;
    struct admission admission =
        turn_away(decision, reading, REFUSED_BUSY, max64(seating->auto_slots, 1),
                  seating->overflows ? seating->overflow_time : BUSY_RETRY);
    admission.decision.overflows = seating->overflows;
    return admission;
}

/* A worker was stopped while it held the queue's lock. A delay can be kept without the queue. */
static struct admission do_without_queue(const struct decision *decision, const struct needs *needs)
{
    if (log_once(decision->limiter->store->host, LOG_QUEUE_STUCK, 0))
        log_line("a process holds the queue's lock and does not finish, so no slot can be had");
    const struct reading *claimant = needs->claimants[0];
    if (claimant != nullptr && !claimant->quota->limit->dry_run)
        return turn_away(decision, claimant, REFUSED_STORE, 1, BUSY_RETRY);
    clock_sleep(decision->tick + decision->delay - clock_boot());
    return (struct admission){.decision = *decision};
}

struct admission limiter_admit(const struct decision *decision, const struct admission_terms *terms)
{
    if (!wants_seat(decision))
        return (struct admission){.decision = *decision};
    struct needs needs = {.terms = terms};
    list_needs(&needs, decision);
    struct host *host = decision->limiter->store->host;
    if (needs.too_many) {
        if (log_once(host, LOG_TOO_MANY_CLAIMS, 0))
            log_line("too many limits with concurrent apply to one request, so it is refused");
        return turn_away(decision, needs.first, REFUSED_STORE, 1, BUSY_RETRY);
    }
    const struct seating seating =
        slots_enter(host, &needs.wish, decision->limiter->config->store.timeout);
    if (seating.end == SEATING_RUNS)
        return let_in(decision, &needs, &seating);
    if (seating.end == SEATING_ABANDONED)
        return (struct admission){.decision = *decision, .waited = true, .was_abandoned = true};
    if (seating.end == SEATING_NO_LOCK)
        return do_without_queue(decision, &needs);
    if (needs.first == nullptr) /* only dry runs wanted the seat */
        return (struct admission){.decision = *decision};
    return turn_away_busy(decision, &needs, &seating);
}

void limiter_note_started(const struct admission *admission, pid_t group)
{
    if (admission->seat != nullptr)
        slots_note_group(admission->seat, group);
}

void limiter_note_cost(const struct admission *admission, int64_t cost)
{
    if (admission->seat != nullptr)
        slots_note_cost(admission->seat, cost);
}

void limiter_note_taken(const struct admission *admission)
{
    assert(admission->awaits_taking);
    slots_step_aside(admission->decision.limiter->store->host, admission->seat);
}

void limiter_leave(const struct admission *admission, int64_t memory)
{
    if (admission->seat != nullptr)
        slots_leave(admission->decision.limiter->store->host, admission->seat, memory);
}
