/* Counting and logging decisions. All of it is in the host's memory: none of it is stored. */
#include <inttypes.h>

#include "limiter/ban.h"
#include "limiter/bucket.h"
#include "limiter/limiter.h"
#include "util/log.h"
#include "util/number.h"

/* fail2ban bans what follows "addr=", so only a client's own doing is logged with it. */
static bool is_own_doing(const struct decision *decision, const struct reading *reading)
{
    const struct bucket_quota *quota = reading->quota;
    if (!decision->client.origin.known || reading->refusal == REFUSED_STORE)
        return false;
    if (reading->refusal == REFUSED_BAN)
        return quota->limit->inventable || !quota->label.is_shared;
    const bool crowded_out = reading->refusal == REFUSED_BUSY && quota->slots == 0;
    return !quota->label.is_shared && !reading->overflowed && !crowded_out;
}

static void log_summary(const struct decision *decision, const struct reading *reading,
                        enum outcome outcome)
{
    struct host *host = decision->limiter->store->host;
    const struct limit *limit = reading->quota->limit;
    const bool overflows = limit->is_auto && reading->refusal == REFUSED_BUSY &&
                           (decision->overflows || limit->dry_run);
    if (log_once(host, LOG_SHARED_BUCKET, limit->host_id))
        log_line("%s limit=%s bucket=%s reason=%s total=%" PRId64,
                 limit->dry_run ? "shared bucket would refuse" : "shared bucket refusing",
                 limit->name, reading->overflowed ? "overflow" : reading->quota->label.text,
                 overflows ? "overflow" : refusal_names[reading->refusal],
                 stats_total(stats_of(host_stats(host), limit->host_id), outcome));
}

static uint64_t id_of(const struct decision *decision, const struct bucket_quota *quota,
                      enum scope scope, const char *label)
{
    const bool is_own = label == quota->label.text;
    return scoped_id(quota->limit, scope,
                     is_own ? quota->label.hash : store_hash(decision->limiter->store, label));
}

/* A run lasts until the client may try again. */
static void log_first_of_run(const struct decision *decision, const struct reading *reading)
{
    const struct bucket_quota *quota = reading->quota;
    struct host *host = decision->limiter->store->host;
    const uint64_t run = id_of(decision, quota, SCOPE_REFUSAL_RUN, ban_target(decision, quota));
    const bool never = reading->verdict.retry == RETRY_NEVER;
    const int64_t length = never ? MINUTE : max64(reading->verdict.retry, SECOND);
    if (recent_count(host, RECENT_REFUSALS, run, decision->tick, length) > 1)
        return;
    const struct network exact =
        network_around(decision->client.origin.candidates.items, ADDRESS_BITS);
    log_line("%s addr=%s limit=%s client=%s plan=%s reason=%s retry_after=%s",
             quota->limit->dry_run ? "would refuse" : "refused",
             label_network(decision->arena, exact), quota->limit->name, quota->label.text,
             decision->client.plan, refusal_names[reading->refusal],
             never ? "never"
                   : arena_printf(decision->arena, "%" PRId64, divide_up(length, SECOND)));
}

static void count_client(const struct decision *decision, const struct reading *reading,
                         struct top *top)
{
    const struct limit *limit = reading->quota->limit;
    const char *label = reading_client(decision, reading);
    top_count(top, &(struct top_client){
                       .id = id_of(decision, reading->quota, SCOPE_TOP, label),
                       .limit = limit->host_id,
                       .label = label,
                       /* A value that is kept secret might be a part of the path. */
                       .path = limit_counts_per(limit, PER_ENV) ? "" : decision->path,
                       .seen = decision->at.wall,
                   });
}

static void count_manual_ban(const struct decision *decision)
{
    struct store *store = decision->limiter->store;
    host_stats(store->host)->banned++;
    const char *network = label_network(decision->arena, decision->ban.network);
    if (log_once(store->host, LOG_MANUAL_BAN, store_hash(store, network)))
        log_line("turned away by the manual ban on %s", network);
}

void limiter_tally(const struct admission *admission)
{
    const struct decision *decision = &admission->decision;
    struct host *host = decision->limiter->store->host;
    if (decision->answer == ANSWER_BANNED)
        count_manual_ban(decision);
    for (size_t i = 0; i < decision->rulings.count; i++) {
        const struct ruling *ruling = &decision->rulings.items[i];
        const struct reading *reading = ruling_reading(ruling);
        const enum outcome outcome = ruling_outcome(decision, ruling, admission->waited);
        if (outcome == OUTCOMES)
            continue;
        stats_count(host_stats(host), ruling->limit->host_id, outcome, decision->at.wall / MINUTE);
        count_client(decision, reading, host_top(host, TOP_HEAVIEST));
        if (reading->refusal == NOT_REFUSED)
            continue;
        count_client(decision, reading, host_top(host, TOP_MOST_REFUSED));
        if (decision->client.typed != nullptr) /* a script is told by its exit status */
            continue;
        if (is_own_doing(decision, reading))
            log_first_of_run(decision, reading);
        else
            log_summary(decision, reading, outcome);
    }
}
