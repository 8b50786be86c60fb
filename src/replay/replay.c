#include "replay/replay.h"

#include <stdlib.h>
#include <string.h>

#include "limiter/bucket.h"
#include "util/number.h"

/* Demand is followed for this many clients of a limit within one window. */
enum { DEMAND_CLIENTS_MAX = 250000, PARAMS_MAX = 10 };

static bool is_logged(const char *param)
{
    static const char *const logged[] = {"HTTP_USER_AGENT", "HTTP_REFERER", "HTTP_HOST",
                                         "REMOTE_ADDR",     "REMOTE_USER",  "REQUEST_METHOD",
                                         "REQUEST_URI",     nullptr};
    return string_index(param, logged, strcmp) >= 0;
}

static bool pattern_is_logged(const struct pattern *pattern)
{
    for (size_t i = 0; i < pattern->params.count; i++) {
        if (!is_logged(pattern->params.items[i].name))
            return false;
    }
    return true;
}

static bool patterns_are_logged(const struct limit *limit)
{
    bool logged = true;
    for (size_t i = 0; i < limit->match.count; i++)
        logged = logged && pattern_is_logged(&limit->match.items[i]);
    for (size_t i = 0; i < limit->except.count; i++)
        logged = logged && pattern_is_logged(&limit->except.items[i]);
    for (size_t i = 0; i < limit->costs.count; i++)
        logged = logged && pattern_is_logged(&limit->costs.items[i].pattern);
    return logged;
}

/* nullptr if a log can drive it. */
static const char *why_not(struct arena *arena, const struct limit *limit)
{
    bool has_rate = false;
    for (size_t i = 0; i < limit->allowances.count; i++)
        has_rate = has_rate || limit->allowances.items[i].has_rate;
    if (!has_rate)
        return "a log does not say how long requests ran";
    if (limit->unit != UNIT_REQUESTS && limit->unit != UNIT_BYTES)
        return arena_printf(arena, "a log cannot drive unit = %s", unit_names[limit->unit]);
    for (size_t i = 0; i < limit->per.count; i++) {
        const struct per_part *part = &limit->per.items[i];
        if (part->kind >= PER_HEADER && !(part->kind != PER_COOKIE && is_logged(part->name)))
            return arena_printf(arena, "a log does not hold %s", part->text);
    }
    for (size_t i = 0; i < limit->refund.count; i++) {
        if (limit->refund.items[i].kind != TEST_STATUS)
            return "its refund needs more of the response than a log holds";
    }
    return patterns_are_logged(limit) ? nullptr
                                      : "it tests a header or param that a log does not hold";
}

void replay_open(struct replay *replay, const struct config *config)
{
    *replay = (struct replay){.config = *config};
    struct config *driven = &replay->config;
    driven->limits.count = 0;
    for (size_t i = 0; i < config->limits.count; i++) {
        const struct limit *limit = &config->limits.items[i];
        const char *reason = why_not(&replay->arena, limit);
        if (reason != nullptr)
            *ARENA_APPEND(&replay->arena, &replay->skipped) = (struct skipped_limit){limit, reason};
        else
            *ARENA_APPEND(&replay->arena, &driven->limits) = *limit;
    }
    replay->tallies = arena_alloc(&replay->arena, driven->limits.count * sizeof *replay->tallies);
    replay->limiter =
        (struct limiter){driven, store_open_private(config->store.max_clients, &replay->clock)};
    replay->demand = store_open_private(DEMAND_CLIENTS_MAX, &replay->clock);
}

void replay_close(struct replay *replay)
{
    for (size_t i = 0; i < replay->config.limits.count; i++) {
        free(replay->tallies[i].most_refused);
        free(replay->tallies[i].peaks.table);
    }
    store_close(replay->limiter.store);
    store_close(replay->demand);
    arena_free(&replay->arena);
}

/* A host name gets an address of its own, in a range that nobody has. */
static const char *address_for_name(struct arena *arena, const char *name)
{
    const uint64_t hash = hash_bytes(0, name, strlen(name));
    const uint64_t halves[] = {hash_pair(hash, 0), hash_pair(hash, 1)};
    struct address address;
    memcpy(address.bytes, halves, sizeof address.bytes);
    address.bytes[0] = 0x01;
    return label_network(arena, network_around(&address, ADDRESS_BITS));
}

static void add_param(struct arena *arena, struct strings *params, const char *name,
                      const char *value)
{
    if (value == nullptr)
        return;
    char *param = arena_alloc(arena, strlen(name) + strlen(value) + 2);
    stpcpy(stpcpy(stpcpy(param, name), "="), value);
    params->items[params->count++] = param;
}

static const char *const *params_of(const struct replay *replay, const struct access *access,
                                    bool is_named, struct arena *arena)
{
    struct strings params = {arena_alloc(arena, PARAMS_MAX * sizeof(char *)), 0};
    add_param(arena, &params, "REMOTE_ADDR",
              is_named ? address_for_name(arena, access->client) : access->client);
    add_param(arena, &params, "REQUEST_METHOD", access->method);
    add_param(arena, &params, "REQUEST_URI", access->target);
    add_param(arena, &params, "HTTP_HOST", access->host);
    add_param(arena, &params, "HTTP_USER_AGENT", access->agent);
    add_param(arena, &params, "HTTP_REFERER", access->referer);
    if (replay->config.server.proxies.trusted.count > 0)
        add_param(arena, &params, "HTTP_X_FORWARDED_FOR", access->forwarded);
    if (access->user != nullptr && access->status != 401) { /* servers also log names that failed */
        add_param(arena, &params, "REMOTE_USER", access->user);
        add_param(arena, &params, "AUTH_TYPE", "Basic");
    }
    return params.items;
}

struct asking {
    const struct bucket_quota *quota;
    int64_t deposit;
    int64_t cost;
    int64_t peak;
};

/* A bucket that is as deep as a sliding window's peak would have let everything pass. */
static void add_demand(struct txn *txn, void *context)
{
    struct asking *asking = context;
    struct bucket_quota boundless = *asking->quota;
    boundless.rate.amount = RATE_AMOUNT_MAX;
    if (rate_drains(&boundless.rate))
        boundless.rate.algorithm = SLIDING_LOG;
    struct bucket bucket;
    bucket_open(&bucket, txn, bucket_id(&boundless), &boundless.rate);
    bucket.row.family = limit_family(boundless.limit);
    asking->peak = meter_balance(&bucket.meter).used + max64(asking->deposit, asking->cost);
    if (asking->cost > 0 && (bucket.row.stored || !txn_is_full(txn, bucket.row.family))) {
        meter_charge(&bucket.meter, asking->cost);
        bucket_save(&bucket);
    }
}

static void count_demand(struct replay *replay, const struct reading *own,
                         const struct usage *usage, struct replay_tally *tally)
{
    const struct limit *limit = own->quota->limit;
    if (!own->is_metered || own->cost == 0)
        return;
    struct asking asking = {.quota = own->quota, .deposit = own->cost};
    if (!response_passes_any(usage->response, &limit->refund))
        asking.cost = limit->unit == UNIT_BYTES ? usage->bytes : own->cost;
    store_run(replay->demand, add_demand, &asking);
    peaks_note(&tally->peaks, own->quota->label.hash, asking.peak);
}

static void count_outcome(const struct decision *decision, const struct ruling *ruling,
                          const char *name, struct replay_tally *tally)
{
    const enum outcome outcome = ruling_outcome(decision, ruling, false);
    if (outcome != OUTCOMES)
        tally->counts[outcome]++;
    if (!ruling_objects(ruling))
        return;
    if (tally->most_refused == nullptr)
        tally->most_refused = alloc_zeroed(1, sizeof *tally->most_refused);
    const char *label = reading_client(decision, ruling_reading(ruling));
    if (name != nullptr && decision->client.user == nullptr)
        label = name;
    /* The time stands still, so that the log's start weighs as much as its end. */
    const uint64_t id = store_hash(decision->limiter->store, label);
    top_count(tally->most_refused, &(struct top_client){.id = id, .label = label, .path = ""});
}

struct decision replay_request(struct replay *replay, const struct access *access,
                               struct arena *arena)
{
    replay->clock = (struct moment){access->time, access->time};
    if (replay->requests++ == 0)
        replay->first_time = access->time;
    replay->last_time = access->time;

    const bool is_named = !address_parse(access->client, &(struct address){});
    struct request request;
    request_init(&request, arena, params_of(replay, access, is_named, arena), true);
    const struct decision decision = limiter_decide(&replay->limiter, &request, DECIDE_NO_SLOTS);
    replay->refused += decision.answer != ANSWER_PASS;
    replay->unplaced += !decision.client.origin.known;

    const struct usage usage = {.response = &(struct response){.status = access->status},
                                .complete = true,
                                .bytes = access->bytes};
    for (size_t i = 0; i < decision.rulings.count; i++) {
        const struct ruling *ruling = &decision.rulings.items[i];
        struct replay_tally *tally = &replay->tallies[ruling->limit - replay->config.limits.items];
        count_outcome(&decision, ruling, is_named ? access->client : nullptr, tally);
        count_demand(replay, &ruling->own, &usage, tally);
    }
    return limiter_settle(&(struct settlement){.decision = decision}, &usage).decision;
}
