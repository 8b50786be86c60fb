/*
 * The token bucket and the leaky bucket. Both are a level that charges raise and time drains:
 * the tokens that are missing in one, the work that is queued in the other.
 *
 * Record: a time; the level then, as a whole number and a part in 1/window; when it was last
 * empty. A millisecond drains exactly `amount` such parts, so no fraction is ever lost.
 */
#include "rate/algorithm.h"
#include "util/number.h"

/* The highest level at which a leaky bucket still takes a request. */
static struct quotient leaky_brim(const struct rate *rate)
{
    const struct quotient by_wait = multiply_divide(rate->wait, rate->amount, rate->window);
    return by_wait.whole < rate->queue ? by_wait : (struct quotient){rate->queue, 0};
}

/* Whole units are counted from here, which lets a leaky bucket's brim fall between two. */
static int64_t free_part(const struct rate *rate)
{
    return rate->algorithm == LEAKY_BUCKET ? leaky_brim(rate).rest : 0;
}

static int64_t time_to_drain(const struct meter *meter, int64_t to_whole, int64_t to_part)
{
    const struct bucket_state *state = &meter->bucket;
    const int64_t amount = max64(meter->rate->amount, 1);
    const struct quotient time =
        multiply_divide(state->whole - to_whole, meter->rate->window, amount);
    const int64_t parts = time.rest + state->part - to_part;
    const int64_t more = parts >= 0 ? divide_up(parts, amount) : parts / amount;
    return state->since - meter->at.now + time.whole + more;
}

int64_t leaky_capacity(const struct rate *rate)
{
    return leaky_brim(rate).whole + 1;
}

int64_t leaky_delay(const struct meter *meter)
{
    return time_to_drain(meter, 0, 0);
}

static void lower(struct meter *meter, struct quotient by)
{
    struct bucket_state *state = &meter->bucket;
    state->whole -= by.whole;
    state->part -= by.rest;
    if (state->part < 0) {
        state->part += meter->rate->window;
        state->whole--;
    }
    if (state->whole < 0)
        state->whole = state->part = 0;
}

static void bucket_open(struct meter *meter, const struct record *record)
{
    struct bucket_state *state = &meter->bucket;
    uint16_t offset = 0;
    state->since = record_next(record, &offset);
    state->whole = record_next(record, &offset);
    state->part = record_next(record, &offset);
    state->filled = record_next(record, &offset);
    const int64_t elapsed = max64(meter->at.now - state->since, 0);
    if (record->size > 0)
        lower(meter, multiply_divide(elapsed, meter->rate->amount, meter->rate->window));
    state->since += elapsed;
    if (state->whole == 0 && state->part == 0)
        state->filled = state->since;
}

static int64_t bucket_used(const struct meter *meter)
{
    return meter->bucket.whole + (meter->bucket.part > free_part(meter->rate));
}

static int64_t bucket_time_until(const struct meter *meter, int64_t level)
{
    return time_to_drain(meter, level, free_part(meter->rate));
}

static int64_t bucket_charge(struct meter *meter, int64_t cost)
{
    meter->bucket.whole = min64(meter->bucket.whole + cost, NUMBER_HUGE);
    return meter->bucket.since;
}

static void bucket_give_back(struct meter *meter, int64_t receipt, int64_t cost)
{
    if (receipt >= meter->bucket.filled) /* or it has drained, and what is there now is another's */
        lower(meter, (struct quotient){cost, 0});
}

static void bucket_save(const struct meter *meter, struct record *record)
{
    record_add(record, meter->bucket.since);
    record_add(record, meter->bucket.whole);
    record_add(record, meter->bucket.part);
    record_add(record, meter->bucket.filled);
    record->expires = meter->at.now + time_to_drain(meter, 0, 0);
}

const struct algorithm_steps bucket_steps = {
    .open = bucket_open,
    .used = bucket_used,
    .time_until = bucket_time_until,
    .charge = bucket_charge,
    .give_back = bucket_give_back,
    .save = bucket_save,
};
