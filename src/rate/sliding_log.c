/*
 * The sliding log: every charge is an entry (time, cost), and counts for one window.
 *
 * The newest entries, the tail, are in the bucket's own record. A full tail is sealed as a
 * numbered segment: a record of its own that expires with its last entry, so nobody deletes it.
 *
 * Segment: the sum of all costs before it, and its entries.
 * Record:  first_segment, next_segment, newest, newest - oldest, gone, and the tail as a segment.
 *
 * Times and running sums never fall from one entry to the next. So what is used is the last sum
 * less the sum before the oldest entry that counts, and any entry is found by bisecting segments.
 * A decision reads no segment until that oldest entry lapses, and then usually one.
 */
#include <assert.h>

#include "rate/algorithm.h"
#include "util/number.h"

/* An entry, and where it lies. */
struct found_entry {
    int64_t segment;
    int64_t time;
    int64_t before; /* the running sum before the entry */
    int64_t cost;
};

static void read_segment(const struct record *record, uint16_t offset, struct segment *segment)
{
    segment->before = record_next(record, &offset);
    entries_read(&segment->entries, 0, record, offset);
}

static void write_segment(const struct segment *segment, struct record *record)
{
    record_add(record, segment->before);
    entries_write(&segment->entries, 0, record);
}

static int64_t last_time(const struct segment *segment)
{
    assert(segment->entries.count > 0);
    return segment->entries.items[segment->entries.count - 1].time;
}

static bool load_segment(const struct meter *meter, int64_t number, struct segment *segment)
{
    struct record record;
    if (!meter->segments->get(meter->segments, number, &record))
        return false;
    read_segment(&record, 0, segment);
    return segment->entries.count > 0;
}

static void store_segment(const struct meter *meter, int64_t number, const struct segment *segment)
{
    struct record record = {.expires = last_time(segment) + meter->rate->window};
    write_segment(segment, &record);
    meter->segments->put(meter->segments, number, &record);
}

static int64_t sum_after(const struct segment *segment)
{
    int64_t sum = segment->before;
    for (int i = 0; i < segment->entries.count; i++)
        sum += segment->entries.items[i].cost;
    return sum;
}

static bool counts(const struct meter *meter, int64_t time)
{
    return time + meter->rate->window > meter->at.now;
}

static bool find_in_segment(const struct meter *meter, int64_t number, int64_t sum,
                            struct found_entry *found)
{
    struct segment loaded;
    const bool sealed = number < meter->log.next_segment;
    if (sealed && !load_segment(meter, number, &loaded))
        return false;
    const struct segment *segment = sealed ? &loaded : &meter->log.tail;
    int64_t before = segment->before;
    for (int i = 0; i < segment->entries.count; i++) {
        const struct entry entry = segment->entries.items[i];
        if (counts(meter, entry.time) && before + entry.cost > sum) {
            *found = (struct found_entry){number, entry.time, before, entry.cost};
            return true;
        }
        before += entry.cost;
    }
    return false;
}

/* The first entry that counts and takes the running sum past `sum`; else the log's end. */
static struct found_entry find(const struct meter *meter, int64_t sum)
{
    const struct log_state *log = &meter->log;
    struct found_entry found = {log->next_segment, meter->at.now, sum_after(&log->tail), 0};
    int64_t low = log->first_segment;
    int64_t high = log->next_segment;
    /* The answer is nearly always at the front, so the steps start small. */
    while (low <= high) {
        const int64_t middle = low + min64((low - log->first_segment) / 2, (high - low) / 2);
        if (find_in_segment(meter, middle, sum, &found))
            high = middle - 1;
        else
            low = middle + 1;
    }
    return found;
}

static void find_oldest(struct meter *meter)
{
    struct log_state *log = &meter->log;
    struct found_entry found = find(meter, -1);
    if (found.cost == 0) /* it was given back */
        found = find(meter, found.before);
    log->first_segment = found.segment;
    log->oldest = found.time;
    log->gone = found.before;

    int lapsed = 0;
    while (lapsed < log->tail.entries.count && !counts(meter, log->tail.entries.items[lapsed].time))
        log->tail.before += log->tail.entries.items[lapsed++].cost;
    entries_remove(&log->tail.entries, 0, lapsed);
}

static void log_open(struct meter *meter, const struct record *record)
{
    struct log_state *log = &meter->log;
    uint16_t offset = 0;
    log->first_segment = record_next(record, &offset);
    log->next_segment = record_next(record, &offset);
    log->newest = record_next(record, &offset);
    log->oldest = log->newest - record_next(record, &offset);
    log->gone = record_next(record, &offset);
    read_segment(record, offset, &log->tail);
    if (!counts(meter, log->oldest))
        find_oldest(meter);
}

static int64_t log_used(const struct meter *meter)
{
    return max64(sum_after(&meter->log.tail) - meter->log.gone, 0);
}

static int64_t log_time_until(const struct meter *meter, int64_t level)
{
    const int64_t sum = sum_after(&meter->log.tail) - level - 1;
    const int64_t time = sum == meter->log.gone ? meter->log.oldest : find(meter, sum).time;
    return time + meter->rate->window - meter->at.now;
}

static int64_t log_charge(struct meter *meter, int64_t cost)
{
    struct log_state *log = &meter->log;
    struct segment *tail = &log->tail;
    log->newest = max64(log->newest, meter->at.now);
    if (log_used(meter) == 0)
        log->oldest = log->newest;

    entries_add(&tail->entries, log->newest, cost);
    if (tail->entries.count > ENTRIES_MAX) {
        const struct entry added = tail->entries.items[--tail->entries.count];
        store_segment(meter, log->next_segment++, tail);
        tail->before = sum_after(tail);
        tail->entries.count = 0;
        entries_add(&tail->entries, added.time, added.cost);
    }
    return log->newest;
}

/* Takes up to `cost` from the segment's entry at `time`, and returns how much that was. */
static int64_t take_from(struct segment *segment, int64_t time, int64_t cost)
{
    int64_t taken = 0;
    for (int i = 0; i < segment->entries.count; i++) {
        const int64_t share = segment->entries.items[i].time == time
                                  ? min64(cost - taken, segment->entries.items[i].cost)
                                  : 0;
        segment->entries.items[i].cost -= share;
        taken += share;
    }
    return taken;
}

/* The number of the segment where an entry at `time` would be. Those after it came in meanwhile. */
static int64_t segment_of(const struct meter *meter, int64_t time)
{
    int64_t number = meter->log.next_segment;
    struct segment segment;
    while (number > meter->log.first_segment && load_segment(meter, number - 1, &segment) &&
           last_time(&segment) >= time)
        number--;
    return number;
}

static void log_give_back(struct meter *meter, int64_t receipt, int64_t cost)
{
    struct log_state *log = &meter->log;
    if (!counts(meter, receipt))
        return;
    int64_t taken = 0;
    struct segment segment;
    for (int64_t number = segment_of(meter, receipt);
         number < log->next_segment && load_segment(meter, number, &segment); number++) {
        segment.before -= taken;
        taken += take_from(&segment, receipt, cost - taken);
        store_segment(meter, number, &segment);
    }
    log->tail.before -= taken;
    take_from(&log->tail, receipt, cost - taken);
    for (int i = log->tail.entries.count - 1; i >= 0; i--) {
        if (log->tail.entries.items[i].cost == 0)
            entries_remove(&log->tail.entries, i, 1);
    }
    find_oldest(meter);
}

/* What the segments hold joins the tail's first entry, so it counts for a little longer. */
static void log_detach(struct meter *meter)
{
    struct log_state *log = &meter->log;
    struct segment *tail = &log->tail;
    log->first_segment = log->next_segment;
    if (tail->before <= log->gone)
        return;
    if (tail->entries.count == 0)
        entries_add(&tail->entries, log->newest, 0);
    tail->entries.items[0].cost += tail->before - log->gone;
    tail->before = log->gone;
    log->oldest = tail->entries.items[0].time;
}

static void log_save(const struct meter *meter, struct record *record)
{
    const struct log_state *log = &meter->log;
    record_add(record, log->first_segment);
    record_add(record, log->next_segment);
    record_add(record, log->newest);
    record_add(record, log->newest - log->oldest);
    record_add(record, log->gone);
    write_segment(&log->tail, record);
    record->expires = log_used(meter) > 0 ? log->newest + meter->rate->window : meter->at.now;
}

const struct algorithm_steps log_steps = {
    .open = log_open,
    .used = log_used,
    .time_until = log_time_until,
    .charge = log_charge,
    .give_back = log_give_back,
    .detach = log_detach,
    .save = log_save,
};
