/*
 * The token bucket and the leaky bucket. Both are a level that charges raise and time drains:
 * the tokens that are missing in one, the work that is queued in the other.
 *
 * Level:  a time; how much there was then, as a whole number and a part in 1/window. A
 *         millisecond drains exactly `amount` such parts, so no fraction is ever lost.
 * Record: the level; an earlier level, the base; the entries for what was charged since the base.
 *         Format version 1 ends after the base's time.
 *
 * Only the level decides. The rest is for giving back, which cannot just lower the level: the
 * charge may have drained, and what is there now be another's. So it is taken out of its entry,
 * and the level falls to what the base and the entries then come to. That is never too low, as
 * entries are only ever moved to a later time.
 *
 * A leaky bucket's entry is timed by when its request starts. So those behind a cancelled request
 * keep their turns, and no newcomer is given one of them.
 */
#include "rate/algorithm.h"
#include "util/number.h"

/* With this many, merging them costs a refund at most a quarter of the burst. */
enum { ENTRIES_KEPT = 8 };

/* The highest level at which a leaky bucket still takes a request. */
static struct quotient leaky_max_level(const struct rate *rate)
{
    const struct quotient by_wait = multiply_divide(rate->wait, rate->amount, rate->window);
    return by_wait.whole < rate->queue ? by_wait : (struct quotient){rate->queue, 0};
}

/* Whole units count from here, which lets a leaky bucket's highest level fall between two. */
static int64_t free_part(const struct rate *rate)
{
    return rate->algorithm == LEAKY_BUCKET ? leaky_max_level(rate).rest : 0;
}

static int64_t time_to_drain(const struct meter *meter, int64_t to_whole, int64_t to_part)
{
    const struct level *level = &meter->bucket.level;
    const int64_t amount = max64(meter->rate->amount, 1);
    const struct quotient time =
        multiply_divide(level->whole - to_whole, meter->rate->window, amount);
    const int64_t parts = time.rest + level->part - to_part;
    const int64_t more = parts >= 0 ? divide_up(parts, amount) : parts / amount;
    return level->time - meter->at.now + time.whole + more;
}

int64_t leaky_capacity(const struct rate *rate)
{
    return leaky_max_level(rate).whole + 1;
}

int64_t leaky_delay(const struct meter *meter)
{
    return time_to_drain(meter, 0, 0);
}

static void lower(struct level *level, const struct rate *rate, int64_t whole, int64_t part)
{
    level->whole -= whole;
    level->part -= part;
    if (level->part < 0) {
        level->part += rate->window;
        level->whole--;
    }
    if (level->whole < 0)
        level->whole = level->part = 0;
}

static void drain_until(struct level *level, const struct rate *rate, int64_t time)
{
    if (time <= level->time)
        return;
    const struct quotient drained = multiply_divide(time - level->time, rate->amount, rate->window);
    lower(level, rate, drained.whole, drained.rest);
    level->time = time;
}

static void add_entry(struct level *level, const struct rate *rate, struct entry entry)
{
    drain_until(level, rate, entry.time);
    level->whole = min64(level->whole + entry.cost, NUMBER_HUGE);
}

static void read_level(const struct record *record, uint16_t *offset, struct level *level)
{
    level->time = record_next(record, offset);
    level->whole = record_next(record, offset);
    level->part = record_next(record, offset);
}

static void write_level(const struct level *level, struct record *record)
{
    record_add(record, level->time);
    record_add(record, level->whole);
    record_add(record, level->part);
}

static void bucket_detach(struct meter *meter)
{
    meter->bucket.base = meter->bucket.level;
    meter->bucket.entries.count = 0;
}

static void bucket_open(struct meter *meter, const struct record *record)
{
    struct bucket_state *state = &meter->bucket;
    uint16_t offset = 0;
    state->level = (struct level){.time = meter->at.now};
    if (record->size > 0) {
        read_level(record, &offset, &state->level);
        read_level(record, &offset, &state->base);
        drain_until(&state->level, meter->rate, meter->at.now);
    }
    if (offset == record->size || (state->level.whole == 0 && state->level.part == 0))
        bucket_detach(meter);
    else
        entries_read(&state->entries, state->base.time, record, offset);
}

static int64_t bucket_used(const struct meter *meter)
{
    return meter->bucket.level.whole + (meter->bucket.level.part > free_part(meter->rate));
}

static int64_t bucket_time_until(const struct meter *meter, int64_t level)
{
    return time_to_drain(meter, level, free_part(meter->rate));
}

/* The oldest entry joins the base, and can no longer be given back. */
static void retire_oldest(struct bucket_state *state, const struct rate *rate)
{
    add_entry(&state->base, rate, state->entries.items[0]);
    drain_until(&state->base, rate, state->base.time + 1);
    entries_remove(&state->entries, 0, 1);
}

/* One entry joins the next, where that moves charges by the least time. */
static void merge_closest(struct entries *entries)
{
    struct entry *items = entries->items;
    int closest = 1;
    for (int i = 2; i + 1 < entries->count; i++) {
        if (items[i + 1].time - items[i - 1].time <
            items[closest + 1].time - items[closest - 1].time)
            closest = i;
    }
    items[closest + 1].cost = min64(items[closest + 1].cost + items[closest].cost, NUMBER_HUGE);
    entries_remove(entries, closest, 1);
}

/* A token bucket keeps charges for as long as it takes to fill; a leaky bucket, the last few. */
static void drop_an_entry(struct bucket_state *state, const struct rate *rate)
{
    const int64_t age = max64(state->level.time - state->entries.items[0].time, 0);
    if (rate->algorithm == LEAKY_BUCKET ||
        multiply_divide(age, rate->amount, rate->window).whole >= rate->burst)
        retire_oldest(state, rate);
    else
        merge_closest(&state->entries);
}

static int64_t bucket_charge(struct meter *meter, int64_t cost)
{
    struct bucket_state *state = &meter->bucket;
    struct entries *entries = &state->entries;
    const bool leaky = meter->rate->algorithm == LEAKY_BUCKET;
    int64_t time = leaky ? meter->at.now + leaky_delay(meter) : state->level.time;
    state->level.whole = min64(state->level.whole + cost, NUMBER_HUGE);
    time = entries_add(entries, min64(max64(time, state->base.time), NUMBER_HUGE), cost);
    while (entries->count > ENTRIES_KEPT)
        drop_an_entry(state, meter->rate);
    return time;
}

static void bucket_give_back(struct meter *meter, int64_t receipt, int64_t cost)
{
    struct bucket_state *state = &meter->bucket;
    struct entries *entries = &state->entries;
    int holder = 0;
    while (holder < entries->count && entries->items[holder].time < receipt)
        holder++;
    if (receipt < state->base.time || holder == entries->count)
        return;
    entries->items[holder].cost -= cost;
    if (entries->items[holder].cost <= 0)
        entries_remove(entries, holder, 1);

    struct level due = state->base;
    for (int i = 0; i < entries->count; i++)
        add_entry(&due, meter->rate, entries->items[i]);
    struct level excess = state->level;
    drain_until(&due, meter->rate, excess.time);
    drain_until(&excess, meter->rate, due.time);
    lower(&excess, meter->rate, due.whole, due.part);
    lower(&state->level, meter->rate, excess.whole, excess.part);
}

static void bucket_save(const struct meter *meter, struct record *record)
{
    write_level(&meter->bucket.level, record);
    write_level(&meter->bucket.base, record);
    entries_write(&meter->bucket.entries, meter->bucket.base.time, record);
    record->expires = meter->at.now + time_to_drain(meter, 0, 0);
}

const struct algorithm_steps bucket_steps = {
    .open = bucket_open,
    .used = bucket_used,
    .time_until = bucket_time_until,
    .charge = bucket_charge,
    .give_back = bucket_give_back,
    .detach = bucket_detach,
    .save = bucket_save,
};
