#include "limiter/charges.h"

#include "util/number.h"

enum { NO_COST = -1 };

/* `doubt` is about whether it applies, and so counts the other way for an exception. */
static bool applies(const struct limit *limit, struct request *request, const char *path,
                    enum doubt doubt)
{
    return (limit->match.count == 0 || patterns_match(&limit->match, request, path, doubt)) &&
           !patterns_match(&limit->except, request, path,
                           doubt == DOUBT_FAILS ? DOUBT_MATCHES : DOUBT_FAILS);
}

static int64_t cost_under(const struct limit *limit, struct request *request, const char *path)
{
    if (!applies(limit, request, path, DOUBT_MATCHES))
        return NO_COST;
    const struct costs *costs = &limit->costs;
    int64_t highest = NO_COST;
    for (size_t i = 0; i < costs->count; i++) {
        const struct cost *cost = &costs->items[i];
        const enum doubt doubt = cost->amount < costs->rest ? DOUBT_FAILS : DOUBT_MATCHES;
        if (cost->amount > highest && pattern_matches(&cost->pattern, request, path, doubt))
            highest = cost->amount;
    }
    return highest != NO_COST ? highest : costs->rest;
}

static int64_t times(int64_t amount, int64_t factor)
{
    return min64(multiply_divide(amount, factor, 1).whole, RATE_AMOUNT_MAX);
}

struct rate ceiling_rate(const struct limit *limit, struct rate rate)
{
    if (rate.amount == RATE_UNLIMITED)
        return rate;
    rate.amount = times(rate.amount, limit->values_per_address);
    rate.burst = times(rate.burst, limit->values_per_address);
    rate.queue = times(rate.queue + 1, limit->values_per_address) - 1;
    return rate;
}

/* A level drains at one rate, so plans cannot share it. A key, or "all:PLAN", has only one. */
static bool is_apart(const struct allowance *allowance, const char *label)
{
    return allowance->plan != nullptr && allowance->has_rate && rate_drains(&allowance->rate) &&
           !string_after(label, "key:") && !string_after(label, "all:");
}

struct bucket_quota quota_of(const struct limit *limit, const struct allowance *allowance,
                             struct label label, bool is_ceiling)
{
    return (struct bucket_quota){
        .limit = limit,
        .label = label,
        .is_ceiling = is_ceiling,
        .rate = is_ceiling ? ceiling_rate(limit, allowance->rate) : allowance->rate,
        .plan = is_apart(allowance, label.text) ? allowance->plan : nullptr,
    };
}

/* Taking another limit's place may help a client, so no doubt is allowed. */
static bool surely_applies(const struct limit *limit, struct request *request)
{
    for (size_t i = 0; i < request->path_count; i++) {
        if (!applies(limit, request, request->paths[i], DOUBT_FAILS))
            return false;
    }
    return true;
}

static bool has_stand_in(const struct limit *limit, struct request *request)
{
    for (size_t i = 0; i < limit->stand_ins.count; i++) {
        const struct limit *stand_in = limit->stand_ins.items[i].limit;
        if (request_runs(request, stand_in->program) && surely_applies(stand_in, request))
            return true;
    }
    return false;
}

struct charges charges_of(const struct limiter *limiter, const struct client *client,
                          struct request *request, bool with_slots)
{
    const struct config *config = limiter->config;
    struct charges charges = {};
    for (size_t number = 0; number < config->limits.count && !client->exempt; number++) {
        const struct limit *limit = &config->limits.items[number];
        if (patterns_cannot_match(&limit->match, request) ||
            !request_runs(request, limit->program) || has_stand_in(limit, request))
            continue;
        /* Under either path, so that neither a rewrite nor a respelling escapes it. */
        int64_t cost = NO_COST;
        for (size_t i = 0; i < request->path_count; i++)
            cost = max64(cost, cost_under(limit, request, request->paths[i]));
        if (cost == NO_COST)
            continue;
        struct charge *charge = ARENA_APPEND(request->arena, &charges);
        const struct allowance *allowance = limit_allowance(limit, client->plan);
        const struct label label = label_of(limiter->store, request->arena, client, request, limit);
        charge->cost = cost;
        charge->own = quota_of(limit, allowance, label, false);
        charge->own.slots = with_slots ? limit->concurrent : 0;
        if (!limit->inventable)
            continue;
        charge->ceiling =
            quota_of(limit, allowance, label_of_text(limiter->store, client->address), true);
        charge->ceiling.slots = charge->own.slots * limit->values_per_address;
    }
    return charges;
}
