#include "limiter/charges.h"

#include "client/label.h"
#include "util/number.h"

enum { NO_COST = -1 };

static int64_t cost_under(const struct limit *limit, struct request *request, const char *path)
{
    if (limit->match.count > 0 && !patterns_match(&limit->match, request, path, DOUBT_MATCHES))
        return NO_COST;
    if (patterns_match(&limit->except, request, path, DOUBT_FAILS))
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

void charges_add(struct decision *decision, struct request *request, const struct limit *limit,
                 int64_t cost)
{
    struct charge charge = {
        .limit = limit,
        .rate = limit_allowance(limit, decision->client.plan)->rate,
        .cost = cost,
        .slots = limit->concurrent,
    };
    label_charge(decision, request, &charge);
    *ARENA_APPEND(decision->arena, &decision->charges) = charge;
    if (!limit->inventable || request == NULL)
        return;
    charge.role = ROLE_CEILING;
    charge.rate = ceiling_rate(limit, charge.rate);
    charge.slots *= limit->values_per_address;
    charge.label = decision->client.address;
    charge.label_hash = store_hash(decision->limiter->store, charge.label);
    *ARENA_APPEND(decision->arena, &decision->charges) = charge;
}

/* Taking another limit's place may help a client, so no doubt is allowed. */
static bool surely_applies(const struct limit *limit, struct request *request)
{
    for (size_t i = 0; i < request->path_count; i++) {
        const char *path = request->paths[i];
        if ((limit->match.count > 0 &&
             !patterns_match(&limit->match, request, path, DOUBT_FAILS)) ||
            patterns_match(&limit->except, request, path, DOUBT_MATCHES))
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

void charges_find(struct decision *decision, struct request *request)
{
    const struct config *config = decision->limiter->config;
    for (size_t number = 0; number < config->limits.count; number++) {
        const struct limit *limit = &config->limits.items[number];
        if (patterns_cannot_match(&limit->match, request) ||
            !request_runs(request, limit->program) || has_stand_in(limit, request))
            continue;
        /* Under either path, so that neither a rewrite nor a respelling escapes it. */
        int64_t cost = NO_COST;
        for (size_t i = 0; i < request->path_count; i++)
            cost = max64(cost, cost_under(limit, request, request->paths[i]));
        if (cost != NO_COST)
            charges_add(decision, request, limit, cost);
    }
}
