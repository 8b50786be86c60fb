#include "rate/rate.h"

#include <assert.h>
#include <time.h>

#include "util/clock.h"
#include "util/number.h"

/* The epoch fell on a Thursday, and weeks start on Monday. */
#define MONDAY_BEFORE_EPOCH (-3 * DAY)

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

void record_add(struct record *record, int64_t number)
{
    uint64_t bits = (uint64_t)max64(number, 0);
    do {
        assert(record->size < RECORD_MAX);
        record->bytes[record->size++] = (uint8_t)((bits & 0x7f) | (bits > 0x7f ? 0x80 : 0));
        bits >>= 7;
    } while (bits != 0);
}

int64_t record_next(const struct record *record, uint16_t *offset)
{
    uint64_t bits = 0;
    for (int shift = 0; *offset < record->size && shift < 63; shift += 7) {
        const uint8_t byte = record->bytes[(*offset)++];
        bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return min64((int64_t)bits, NUMBER_HUGE);
}
