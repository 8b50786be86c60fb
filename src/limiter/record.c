/* Counting and logging decisions. All of it is in the shared page: none of it writes to SQLite. */
#include "limiter/record.h"

#include <inttypes.h>
#include <string.h>

#include "client/label.h"
#include "limiter/ban.h"
#include "limiter/bucket.h"
#include "util/log.h"
#include "util/number.h"

const char *const refusal_names[] = {"none", "rate", "ban", "busy", "store"};

bool decision_next_outcome(const struct decision *decision, size_t *cursor,
                           struct limit_outcome *next)
{
    while (*cursor < decision->charges.count) {
        const struct charge *charge = &decision->charges.items[(*cursor)++];
        bool delayed = charge->waited || charge->verdict.delay > 0;
        if (*cursor < decision->charges.count && charge[1].role == ROLE_CEILING) {
            delayed = delayed || charge[1].verdict.delay > 0;
            charge += charge->refusal == NOT_REFUSED && charge[1].refusal != NOT_REFUSED;
            (*cursor)++;
        }
        next->charge = charge;
        if (charge->refusal != NOT_REFUSED)
            next->outcome = charge->limit->dry_run ? OUTCOME_WOULD_REFUSE : OUTCOME_REFUSED;
        else
            next->outcome = delayed && !charge->limit->dry_run ? OUTCOME_DELAYED : OUTCOME_ALLOWED;
        if (charge->refusal != NOT_REFUSED || decision->answer == ANSWER_PASS)
            return true;
    }
    return false;
}

/* fail2ban bans what follows "addr=", so only a client's own doing is logged with it. */
static bool is_own_doing(const struct decision *decision, const struct charge *charge)
{
    if (!decision->client.origin.known || charge->refusal == REFUSED_STORE)
        return false;
    if (charge->refusal == REFUSED_BAN)
        return charge->limit->inventable || charge->role == ROLE_OWN;
    const bool crowded_out = charge->refusal == REFUSED_BUSY && charge->slots == 0;
    return charge->role != ROLE_SHARED && !charge->overflowed && !crowded_out;
}

static void log_summary(const struct decision *decision, const struct charge *charge,
                        enum outcome outcome)
{
    struct host *host = decision->limiter->store->host;
    const struct limit *limit = charge->limit;
    if (log_once(host, LOG_SHARED_BUCKET, limit->name_id))
        log_line("%s limit=%s bucket=%s reason=%s total=%" PRId64,
                 limit->dry_run ? "shared bucket would refuse" : "shared bucket refusing",
                 limit->name, charge->overflowed ? "overflow" : charge->label,
                 refusal_names[charge->refusal],
                 stats_total(stats_of(host_stats(host), limit->name_id), outcome));
}

static const char *exact_address(const struct decision *decision)
{
    return label_network(decision->arena,
                         network_around(decision->client.origin.candidates.items, ADDRESS_BITS));
}

static uint64_t hash_of(const struct decision *decision, const struct charge *charge,
                        const char *label)
{
    return label == charge->label ? charge->label_hash
                                  : store_hash(decision->limiter->store, label);
}

/* A run lasts until the client may try again. */
static void log_first_of_run(const struct decision *decision, const struct charge *charge)
{
    struct store *store = decision->limiter->store;
    const uint64_t run = note_id(charge->limit, NOTE_RUN,
                                 hash_of(decision, charge, charge_culprit(decision, charge)));
    const bool never = charge->verdict.retry == RETRY_NEVER;
    const int64_t length = never ? MINUTE : max64(charge->verdict.retry, SECOND);
    if (recent_count(store->host, RECENT_REFUSALS, run, decision->tick, length) > 1)
        return;
    log_line(
        "%s addr=%s limit=%s client=%s plan=%s reason=%s retry_after=%s",
        charge->limit->dry_run ? "would refuse" : "refused", exact_address(decision),
        charge->limit->name, charge->label, decision->client.plan, refusal_names[charge->refusal],
        never ? "never" : arena_printf(decision->arena, "%" PRId64, divide_up(length, SECOND)));
}

const char *charge_client_label(const struct decision *decision, const struct charge *charge)
{
    return limit_counts_per(charge->limit, PER_ALL) ? decision->client.label : charge->label;
}

static void count_client(const struct decision *decision, const struct charge *charge,
                         struct top *top)
{
    const char *label = charge_client_label(decision, charge);
    const uint64_t hash = hash_of(decision, charge, label);
    top_count(top, &(struct top_client){
                       .id = note_id(charge->limit, NOTE_CLIENT, hash),
                       .limit = charge->limit->name_id,
                       .label = label,
                       /* A value that is kept secret might be a part of the path. */
                       .path = limit_counts_per(charge->limit, PER_ENV) ? "" : decision->path,
                       .seen = decision->at.wall,
                   });
}

static void record_manual_ban(const struct decision *decision)
{
    struct store *store = decision->limiter->store;
    host_stats(store->host)->banned++;
    const char *network = label_network(decision->arena, decision->ban.network);
    if (log_once(store->host, LOG_MANUAL_BAN, store_hash(store, network)))
        log_line("turned away by the manual ban on %s", network);
}

void limiter_record(const struct decision *decision)
{
    struct host *host = decision->limiter->store->host;
    if (decision->answer == ANSWER_BANNED)
        record_manual_ban(decision);
    size_t cursor = 0;
    for (struct limit_outcome next; decision_next_outcome(decision, &cursor, &next);) {
        const struct charge *charge = next.charge;
        stats_count(host_stats(host), charge->limit->name_id, next.outcome,
                    decision->at.wall / MINUTE);
        count_client(decision, charge, host_top(host, TOP_HEAVIEST));
        if (charge->refusal == NOT_REFUSED)
            continue;
        count_client(decision, charge, host_top(host, TOP_MOST_REFUSED));
        if (decision->client.typed != NULL) /* a script is told by its exit status */
            continue;
        if (is_own_doing(decision, charge))
            log_first_of_run(decision, charge);
        else
            log_summary(decision, charge, next.outcome);
    }
}
