#include "host/stats.h"

#include <stddef.h>

enum { COUNT_BITS = 24, COUNT_MAX = (1 << COUNT_BITS) - 1 };

const char *const outcome_names[OUTCOMES] = {"allowed", "delayed", "refused", "would_refuse"};
const int64_t latency_bounds[LATENCY_STEPS] = {10,   25,    50,    100,    250,    1000,
                                               2500, 10000, 50000, 250000, 1000000};

/* The limit's place, or the free one that it would get, or else the one longest unused. */
static size_t find(const struct stats *stats, uint64_t host_id)
{
    size_t stalest = 0;
    for (size_t step = 0; step < STATS_LIMITS; step++) {
        const size_t i = (size_t)((host_id + step) % STATS_LIMITS);
        if (stats->host_ids[i] == host_id || stats->host_ids[i] == 0)
            return i;
        if (stats->last_minutes[i] < stats->last_minutes[stalest])
            stalest = i;
    }
    return stalest;
}

static void clear(struct limit_stats *stats)
{
    for (size_t outcome = 0; outcome < OUTCOMES; outcome++) {
        stats->totals[outcome] = 0;
        for (size_t minute = 0; minute < HISTORY_MINUTES; minute++)
            stats->history[minute][outcome] = 0;
    }
}

static struct limit_stats *claim(struct stats *stats, uint64_t host_id, int64_t minute)
{
    for (;;) {
        const size_t i = find(stats, host_id);
        uint64_t owner = stats->host_ids[i];
        if (owner != host_id) {
            if (find(stats, host_id) != i ||
                !atomic_compare_exchange_strong(&stats->host_ids[i], &owner, host_id))
                continue;
            if (owner != 0)
                clear(&stats->limits[i]);
        }
        if (stats->last_minutes[i] != minute)
            stats->last_minutes[i] = minute;
        return &stats->limits[i];
    }
}

static uint32_t day_mark(int64_t minute)
{
    return (uint32_t)(minute / HISTORY_MINUTES) << COUNT_BITS;
}

static uint32_t count_in(uint32_t cell, int64_t minute)
{
    return (cell & ~(uint32_t)COUNT_MAX) == day_mark(minute) ? cell & COUNT_MAX : 0;
}

void stats_count(struct stats *stats, uint64_t host_id, enum outcome outcome, int64_t minute)
{
    struct limit_stats *limit = claim(stats, host_id, minute);
    limit->totals[outcome]++;
    _Atomic uint32_t *cell = &limit->history[minute % HISTORY_MINUTES][outcome];
    uint32_t seen = *cell;
    while (
        count_in(seen, minute) < COUNT_MAX &&
        !atomic_compare_exchange_weak(cell, &seen, day_mark(minute) + count_in(seen, minute) + 1)) {
    }
}

void stats_time(struct stats *stats, int64_t microseconds)
{
    size_t step = 0;
    while (step < LATENCY_STEPS && microseconds > latency_bounds[step])
        step++;
    stats->latency[step]++;
    stats->latency_sum += (uint64_t)microseconds;
}

const struct limit_stats *stats_of(const struct stats *stats, uint64_t host_id)
{
    const size_t i = find(stats, host_id);
    return stats->host_ids[i] == host_id ? &stats->limits[i] : nullptr;
}

int64_t stats_total(const struct limit_stats *stats, enum outcome outcome)
{
    return stats != nullptr ? (int64_t)stats->totals[outcome] : 0;
}

int64_t stats_in_minute(const struct limit_stats *stats, enum outcome outcome, int64_t minute)
{
    return stats != nullptr ? count_in(stats->history[minute % HISTORY_MINUTES][outcome], minute)
                            : 0;
}
