#include "fetch/pace.h"

#include "fetch/forecast.h"
#include "util/clock.h"
#include "util/number.h"

void pace_start(struct pace *pace, struct arena *arena, const char *origin, struct rate rate)
{
    *pace = (struct pace){.origin = arena_string(arena, origin), .arena = arena};
    rate.algorithm = SLIDING_LOG;
    ledger_start(&pace->total, arena, rate);
    rate.algorithm = TOKEN_BUCKET;
    rate.burst = divide_up(max64(rate.amount, 1), rate.window); /* one millisecond's worth */
    ledger_start(&pace->spacing, arena, rate);
}

/* Returns when there is room for the next. */
static int64_t count_request(struct ledger *ledger, struct moment at)
{
    ledger_charge(ledger, at, 1);
    return at.now + ledger_wait(ledger, at, 1);
}

/* A server that keeps inventing names gets the last place, over and over. */
static struct known_quota *recall(struct pace *pace, const struct quota *quota)
{
    for (size_t i = 0; i < pace->quota_count; i++) {
        if (pace->quotas[i].id == quota->id)
            return &pace->quotas[i];
    }
    pace->quota_count = min_size(pace->quota_count + 1, QUOTAS_MAX);
    struct known_quota *known = &pace->quotas[pace->quota_count - 1];
    *known = (struct known_quota){.id = quota->id, .forecast = forecast_new(pace->arena, quota)};
    return known;
}

/* An unstated cost is the fall since the last answer. That may be others' doing, so it fades. */
static void note_cost(struct known_quota *known, const struct quota *quota)
{
    const int64_t fall = known->available - quota->available;
    if (quota->cost != UNSTATED)
        known->highest_cost = max64(known->highest_cost, quota->cost);
    else
        known->highest_cost = fall > 0 ? fall : max64(known->highest_cost, 1);
    known->available = quota->available;
}

/* The server says only when the first unit returns. The rest should follow at its rate. */
static int64_t time_for_more(const struct quota *quota, int64_t units)
{
    if (quota->amount <= 0 || quota->window <= 0)
        return units > 0 ? SECOND : 0;
    return min64(multiply_divide(units, quota->window, quota->amount).whole, quota->window);
}

static int64_t time_of_room(struct pace *pace, const struct attempt *attempt,
                            const struct quota *quota)
{
    struct known_quota *known = recall(pace, quota);
    note_cost(known, quota);
    const bool forecasts = known->forecast != nullptr && quota->is_fcgilimit && !pace->in_doubt;
    if (forecasts)
        forecast_learn(known->forecast, attempt, quota);
    const int64_t lacking = known->highest_cost - quota->available;
    if (lacking <= 0)
        return 0;
    const int64_t promised = lacking == 1 ? quota->rises : NUMBER_HUGE;
    const int64_t ready =
        forecasts ? forecast_ready(known->forecast, attempt, known->highest_cost, promised)
                  : UNSTATED;
    if (ready == UNSTATED)
        return quota->rises + time_for_more(quota, lacking - 1);
    /* Rounding up hides less than a second, so a forecast earlier than that is wrong. */
    return max64(ready, quota->rises - SECOND);
}

void pace_learn(struct pace *pace, const struct attempt *attempt)
{
    if (pace->total.rate.amount != RATE_UNLIMITED)
        pace->allowed = max64(count_request(&pace->spacing, attempt->sent),
                              count_request(&pace->total, attempt->answered));
    if (attempt->status == 0 || attempt->clocks_differ || attempt_is_refusal(attempt))
        pace->in_doubt = true;
    pace->asked = 0;
    for (size_t i = 0; i < attempt->quota_count; i++)
        pace->asked = max64(pace->asked, time_of_room(pace, attempt, &attempt->quotas[i]));
    /* It outranks the other headers. On a success it means something else: when to poll. */
    if (attempt->retry_after != UNSTATED && attempt->status >= 300)
        pace->asked = attempt->answered.now + attempt->retry_after;
}
