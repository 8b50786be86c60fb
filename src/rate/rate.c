#include "rate/rate.h"

#include <assert.h>
#include <string.h>
#include <time.h>

#include "rate/algorithm.h"
#include "util/clock.h"
#include "util/number.h"

/* The epoch fell on a Thursday, and weeks start on Monday. */
static constexpr int64_t MONDAY_BEFORE_EPOCH = -3 * DAY;

/* Lets costs be summed without overflow, whatever a record holds. */
static constexpr int64_t ENTRY_COST_MAX = 2 * RATE_AMOUNT_MAX;

enum { NUMBER_SIZE_MAX = 9 };

static int64_t month_start(int64_t wall, int months_later)
{
    const time_t seconds = wall / SECOND;
    struct tm date;
    gmtime_r(&seconds, &date);
    date = (struct tm){.tm_year = date.tm_year, .tm_mon = date.tm_mon + months_later, .tm_mday = 1};
    return timegm(&date) * SECOND;
}

int64_t rate_window_at(const struct rate *rate, int64_t wall)
{
    return rate->monthly ? month_start(wall, 1) - month_start(wall, 0) : rate->window;
}

int64_t rate_window_end(const struct rate *rate, int64_t wall)
{
    if (rate->monthly)
        return month_start(wall, 1);
    const int64_t origin = rate->window % WEEK == 0 ? MONDAY_BEFORE_EPOCH : 0;
    return wall - (wall - origin) % rate->window + rate->window;
}

/* Returns where the next number goes. */
static inline uint8_t *put_number(uint8_t *at, int64_t number)
{
    uint64_t bits = (uint64_t)max64(number, 0);
    for (; bits > 0x7f; bits >>= 7)
        *at++ = (uint8_t)(bits | 0x80);
    *at = (uint8_t)bits;
    return at + 1;
}

inline int64_t record_next(const struct record *record, uint16_t *offset)
{
    if (*offset < record->size && record->bytes[*offset] < 0x80) /* as most are */
        return record->bytes[(*offset)++];
    uint64_t bits = 0;
    size_t at = *offset;
    for (int shift = 0; at < record->size && shift < 63; shift += 7) {
        const uint8_t byte = record->bytes[at++];
        bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    *offset = (uint16_t)at;
    return min64((int64_t)bits, NUMBER_HUGE);
}

void record_add(struct record *record, int64_t number)
{
    assert(record->size + NUMBER_SIZE_MAX <= RECORD_MAX);
    record->size = (uint16_t)(put_number(record->bytes + record->size, number) - record->bytes);
}

void entries_read(struct entries *entries, int64_t start, const struct record *record,
                  uint16_t offset)
{
    entries->count = (int)min64(record_next(record, &offset), ENTRIES_MAX);
    for (int i = 0; i < entries->count; i++) {
        start = min64(start + record_next(record, &offset), NUMBER_HUGE);
        const int64_t cost = min64(record_next(record, &offset), ENTRY_COST_MAX);
        entries->items[i] = (struct entry){start, cost};
    }
}

void entries_write(const struct entries *entries, int64_t start, struct record *record)
{
    const int count = entries->count;
    assert(record->size + (1 + 2 * count) * NUMBER_SIZE_MAX <= RECORD_MAX);
    uint8_t *at = put_number(record->bytes + record->size, count);
    for (const struct entry *entry = entries->items; entry < entries->items + count; entry++) {
        const int64_t time = entry->time;
        at = put_number(put_number(at, time - start), entry->cost);
        start = time;
    }
    record->size = (uint16_t)(at - record->bytes);
}

int64_t entries_add(struct entries *entries, int64_t time, int64_t cost)
{
    assert(entries->count <= ENTRIES_MAX);
    struct entry *last = entries->count > 0 ? &entries->items[entries->count - 1] : nullptr;
    if (last != nullptr && last->time >= time && last->cost + cost <= ENTRY_COST_MAX) {
        last->cost += cost;
        return last->time;
    }
    time = last != nullptr ? max64(time, last->time) : time;
    entries->items[entries->count++] = (struct entry){time, cost};
    return time;
}

void entries_remove(struct entries *entries, int first, int count)
{
    assert(first + count <= entries->count);
    entries->count -= count;
    memmove(&entries->items[first], &entries->items[first + count],
            (size_t)(entries->count - first) * sizeof entries->items[0]);
}
