/*
 * The fixed window, and the sliding counter, which also weighs the window before.
 *
 * Record: when the window ends, its count, and the previous window's count.
 *
 * A window ends by the store's time, so setting the wall clock cannot end it or prolong it. A fixed
 * window's successor ends at the wall clock's boundary that is nearest to one window later. A
 * sliding counter's weights need whole windows, so it is aligned anew only once it has been idle.
 */
#include "rate/algorithm.h"
#include "util/number.h"

static bool slides(const struct meter *meter)
{
    return meter->rate->algorithm == SLIDING_COUNTER;
}

static void window_open(struct meter *meter, const struct record *record)
{
    struct window_state *state = &meter->window;
    uint16_t offset = 0;
    state->ends = record_next(record, &offset);
    state->current = record_next(record, &offset);
    state->previous = record_next(record, &offset);
    if (meter->at.now < state->ends)
        return;
    if (slides(meter) && record->size > 0) {
        *state = (struct window_state){state->ends + meter->rate->window, 0, state->current};
        return;
    }
    const int64_t to_wall = meter->at.wall - meter->at.now;
    const int64_t midway = record->size > 0 ? state->ends + meter->rate->window / 2 : 0;
    *state = (struct window_state){
        .ends = rate_window_end(meter->rate, max64(meter->at.now, midway) + to_wall) - to_wall,
    };
}

static int64_t window_used(const struct meter *meter)
{
    const struct window_state *state = &meter->window;
    const int64_t covered = min64(state->ends - meter->at.now, meter->rate->window);
    return state->current + multiply_divide(state->previous, covered, meter->rate->window).whole;
}

/* The most of a window that may be covered for its `count` to weigh no more than `level`. */
static int64_t most_covered(const struct meter *meter, int64_t count, int64_t level)
{
    const struct quotient bound = multiply_divide(level + 1, meter->rate->window, count);
    return bound.whole - (bound.rest == 0);
}

static int64_t window_time_until(const struct meter *meter, int64_t level)
{
    const struct window_state *state = &meter->window;
    const int64_t left = state->ends - meter->at.now;
    if (!slides(meter))
        return left;
    if (state->current <= level)
        return left - most_covered(meter, state->previous, level - state->current);
    return left + meter->rate->window - most_covered(meter, state->current, level);
}

static int64_t window_charge(struct meter *meter, int64_t cost)
{
    meter->window.current = min64(meter->window.current + cost, NUMBER_HUGE);
    return meter->window.ends;
}

static void window_give_back(struct meter *meter, int64_t receipt, int64_t cost)
{
    struct window_state *state = &meter->window;
    const int64_t window = meter->rate->window;
    const int64_t windows_ago = (state->ends - receipt + window / 2) / window;
    if (windows_ago == 0)
        state->current -= min64(state->current, cost);
    else if (windows_ago == 1)
        state->previous -= min64(state->previous, cost);
}

static void window_save(const struct meter *meter, struct record *record)
{
    const struct window_state *state = &meter->window;
    record_add(record, state->ends);
    record_add(record, state->current);
    record_add(record, state->previous);
    record->expires = state->ends + meter->rate->window / (slides(meter) ? 1 : 2);
}

const struct algorithm_steps window_steps = {
    .open = window_open,
    .used = window_used,
    .time_until = window_time_until,
    .charge = window_charge,
    .give_back = window_give_back,
    .save = window_save,
};
