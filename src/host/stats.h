/* Totals and a day's history, counted without locks in the mapped file. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum outcome { OUTCOME_ALLOWED, OUTCOME_DELAYED, OUTCOME_REFUSED, OUTCOME_WOULD_REFUSE, OUTCOMES };

extern const char *const outcome_names[OUTCOMES];

enum { HISTORY_MINUTES = 24 * 60, STATS_LIMITS = 384, LATENCY_STEPS = 11 };

/* The upper ends of the latency steps, in microseconds. One more step holds the rest. */
extern const int64_t latency_bounds[LATENCY_STEPS];

struct limit_stats {
    _Atomic uint64_t totals[OUTCOMES];
    /* The low byte of the day's number, then a 24-bit count: one swap turns a cell over. */
    _Atomic uint32_t history[HISTORY_MINUTES][OUTCOMES];
};

struct stats {
    int64_t since;
    _Atomic uint64_t banned; /* requests that met a manual ban */
    _Atomic uint64_t latency_sum;
    _Atomic uint64_t latency[LATENCY_STEPS + 1];
    _Atomic uint64_t host_ids[STATS_LIMITS];
    _Atomic int64_t last_minutes[STATS_LIMITS];
    struct limit_stats limits[STATS_LIMITS];
};

/* `minute` counts from the epoch. */
void stats_count(struct stats *stats, uint64_t host_id, enum outcome outcome, int64_t minute);
void stats_time(struct stats *stats, int64_t microseconds);

/* nullptr if nothing has been counted for the limit, which the next two accept. */
const struct limit_stats *stats_of(const struct stats *stats, uint64_t host_id);
int64_t stats_total(const struct limit_stats *stats, enum outcome outcome);
int64_t stats_in_minute(const struct limit_stats *stats, enum outcome outcome, int64_t minute);
