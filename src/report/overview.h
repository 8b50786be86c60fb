/* What `status`, the metrics and the dashboard all show, gathered once. It takes no store lock. */
#pragma once

#include "limiter/limiter.h"
#include "queue/slots.h"

enum { RECENT_MINUTES = 15, REFUSED_PERCENT_WARNED = 30 };

struct limit_view {
    const struct limit *limit;
    const struct limit_stats *stats; /* nullptr if it has met no request */
    int64_t totals[OUTCOMES];
    int64_t recent[OUTCOMES];
    int64_t clients;
    const char *warning; /* for the admin, or nullptr */
    struct crowd crowd;
    int64_t concurrent; /* the setting, or what `auto` comes to now */
};

extern const char *const bound_names[];

struct store_view {
    const char *name;
    const char *problem; /* nullptr while it works */
    int64_t errors;
};

struct overview {
    int64_t wall;
    int64_t minute;
    int64_t since;
    int64_t banned;
    int64_t store_bytes;
    int64_t spool_bytes;
    struct crowd crowd;
    LIST_OF(struct store_view) stores;
    LIST_OF(struct limit_view) limits;
};

struct overview overview_take(const struct limiter *limiter, struct arena *arena);
/* "4 at once, bound by 2 cores; ..." for a limit with `concurrent = auto`. */
const char *describe_capacity(struct arena *arena, const struct limit_view *view);
/* The sum for `minutes` minutes, up to and with `last_minute`. */
int64_t history_sum(const struct limit_view *view, enum outcome outcome, int64_t last_minute,
                    int64_t minutes);
/* Of all four outcomes, the share that was refused or would have been. */
double refused_percent(const int64_t counts[OUTCOMES]);
/* "2027-01-02 15:04 UTC" */
const char *format_time(struct arena *arena, int64_t wall);

/* The Prometheus text format. No label holds a client. */
void metrics_write(struct text *out, const struct limiter *limiter, struct arena *arena);
/* One page of HTML, with no script and nothing from elsewhere. */
void dashboard_write(struct text *out, const struct limiter *limiter, struct arena *arena);
