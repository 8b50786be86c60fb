#include "gauge.h"

static struct gauge the_gauge;

/* Of the segments that have expired, every other one has vanished. */
static bool get_segment(const struct segments *, int64_t number, struct record *segment)
{
    assert_in_range(number, 0, GAUGE_SEGMENTS - 1);
    the_gauge.segment_reads++;
    *segment = the_gauge.stored[number];
    return segment->size > 0 && (segment->expires > the_gauge.at.now || number % 2 == 0);
}

static void put_segment(const struct segments *, int64_t number, const struct record *segment)
{
    assert_in_range(number, 0, GAUGE_SEGMENTS - 1);
    the_gauge.stored[number] = *segment;
    the_gauge.segments_made = max64(the_gauge.segments_made, number + 1);
}

struct gauge *gauge_start(struct rate rate)
{
    memset(the_gauge.stored, 0, (size_t)the_gauge.segments_made * sizeof the_gauge.stored[0]);
    memset(&the_gauge, 0, offsetof(struct gauge, stored));
    the_gauge.segments = (struct segments){get_segment, put_segment};
    the_gauge.rate = rate;
    the_gauge.at = (struct moment){.now = NEW_YEAR - 100 * DAY - 12345, .wall = NEW_YEAR};
    return &the_gauge;
}

struct rate rate_of(enum algorithm algorithm, int64_t amount, int64_t window)
{
    return (struct rate){.algorithm = algorithm,
                         .amount = amount,
                         .window = window,
                         .burst = amount,
                         .queue = 10,
                         .wait = 10 * SECOND};
}

void gauge_wait(struct gauge *gauge, int64_t time)
{
    gauge->at.now += time;
    gauge->at.wall += time;
}

static struct meter meter_after(struct gauge *gauge, int64_t later)
{
    struct meter meter;
    const struct moment at = {gauge->at.now + later, gauge->at.wall + later};
    meter_open(&meter, &gauge->rate, at, &gauge->record, &gauge->segments);
    return meter;
}

struct verdict gauge_judge(struct gauge *gauge, int64_t later, int64_t cost)
{
    const struct meter meter = meter_after(gauge, later);
    return meter_judge(&meter, cost);
}

struct balance gauge_balance(struct gauge *gauge, int64_t later)
{
    const struct meter meter = meter_after(gauge, later);
    return meter_balance(&meter);
}

struct verdict gauge_take(struct gauge *gauge, int64_t cost)
{
    struct meter meter = meter_after(gauge, 0);
    const struct verdict verdict = meter_judge(&meter, cost);
    if (verdict.allowed) {
        gauge->receipt = meter_charge(&meter, cost);
        meter_save(&meter, &gauge->record);
    }
    return verdict;
}

int64_t gauge_take_many(struct gauge *gauge, int64_t count, int64_t cost)
{
    int64_t passed = 0;
    for (int64_t i = 0; i < count; i++)
        passed += gauge_take(gauge, cost).allowed;
    return passed;
}

void gauge_charge(struct gauge *gauge, int64_t cost)
{
    struct meter meter = meter_after(gauge, 0);
    gauge->receipt = meter_charge(&meter, cost);
    meter_save(&meter, &gauge->record);
}

void gauge_give_back(struct gauge *gauge, int64_t receipt, int64_t cost)
{
    struct meter meter = meter_after(gauge, 0);
    meter_give_back(&meter, receipt, cost);
    meter_save(&meter, &gauge->record);
}
