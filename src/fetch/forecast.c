/*
 * The headers do not name the algorithm, so each is a candidate until an answer contradicts it,
 * and the forecast is the latest among those left. Someone else's use of the quota contradicts all.
 *
 * The server charged each request at some moment between its sending and its answer. A candidate
 * therefore has two ledgers, charged at the earliest and at the latest such moment. The truth lies
 * between them, and the late one is safe to go by. A ledger cannot look back, so charges stay
 * pending until the late one is asked about a moment after them.
 *
 * A leaky bucket is no candidate: it paces its clients itself.
 */
#include "fetch/forecast.h"

#include <assert.h>

#include "fetch/ledger.h"
#include "util/number.h"

static const enum algorithm algorithms[] = {SLIDING_LOG, FIXED_WINDOW, SLIDING_COUNTER,
                                            TOKEN_BUCKET};

struct late_charge {
    struct moment at;
    int64_t cost;
};

struct forecast {
    struct arena *arena;
    struct candidate {
        struct ledger early;
        struct ledger late;
    } candidates[COUNT_OF(algorithms)];
    size_t count;
    LIST_OF(struct late_charge) charges;
    size_t first_pending;
    int64_t pending_cost;
};

static struct moment shifted(struct moment at, int64_t by)
{
    return (struct moment){at.now + by, at.wall + by};
}

struct forecast *forecast_new(struct arena *arena, const struct quota *quota)
{
    if (!quota->is_fcgilimit || quota->amount <= 0 || quota->window <= 0)
        return nullptr;
    struct forecast *forecast = arena_alloc(arena, sizeof *forecast);
    forecast->arena = arena;
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        const struct rate rate = {
            .algorithm = algorithms[i],
            .amount = quota->amount,
            .window = quota->window,
            .burst = quota->capacity > 0 ? quota->capacity : quota->amount,
        };
        struct candidate *candidate = &forecast->candidates[forecast->count++];
        ledger_start(&candidate->early, arena, rate);
        ledger_start(&candidate->late, arena, rate);
    }
    return forecast;
}

static void settle_charges(struct forecast *forecast, int64_t until)
{
    for (; forecast->first_pending < forecast->charges.count; forecast->first_pending++) {
        const struct late_charge *charge = &forecast->charges.items[forecast->first_pending];
        if (charge->at.now > until)
            return;
        for (size_t i = 0; i < forecast->count; i++)
            ledger_charge(&forecast->candidates[i].late, charge->at, charge->cost);
        forecast->pending_cost -= charge->cost;
    }
    assert(forecast->pending_cost == 0);
}

void forecast_learn(struct forecast *forecast, const struct attempt *attempt,
                    const struct quota *quota)
{
    const struct moment earliest = shifted(attempt->sent, -CLOCK_SLACK);
    const struct moment latest = shifted(attempt->answered, CLOCK_SLACK);
    const int64_t found = quota->available + quota->cost;
    settle_charges(forecast, earliest.now);
    for (size_t i = forecast->count; i-- > 0;) {
        struct candidate *candidate = &forecast->candidates[i];
        const int64_t least = ledger_remaining(&candidate->late, earliest) - forecast->pending_cost;
        if (found >= least && found <= ledger_remaining(&candidate->early, latest))
            ledger_charge(&candidate->early, earliest, quota->cost);
        else
            *candidate = forecast->candidates[--forecast->count];
    }
    if (forecast->count == 0)
        return;
    *ARENA_APPEND(forecast->arena, &forecast->charges) = (struct late_charge){latest, quota->cost};
    forecast->pending_cost += quota->cost;
}

int64_t forecast_ready(struct forecast *forecast, const struct attempt *attempt, int64_t cost,
                       int64_t promised)
{
    const struct moment latest = shifted(attempt->answered, CLOCK_SLACK);
    settle_charges(forecast, latest.now);
    int64_t wait = UNSTATED;
    for (size_t i = 0; i < forecast->count; i++)
        wait = max64(wait, ledger_wait(&forecast->candidates[i].late, latest, cost));
    if (wait == UNSTATED || wait == RETRY_NEVER)
        return UNSTATED;
    const int64_t soonest = latest.now + CLOCK_SLACK;
    return max64(soonest, min64(soonest + wait, promised));
}
