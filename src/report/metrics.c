/* The overview for Prometheus. */
#include <inttypes.h>

#include "report/overview.h"

static void introduce(struct text *out, const char *name, const char *type, const char *help)
{
    text_printf(out, "# HELP fcgilimit_%s %s\n# TYPE fcgilimit_%s %s\n", name, help, name, type);
}

static void write_single(struct text *out, const char *name, const char *type, const char *help,
                         int64_t value)
{
    introduce(out, name, type, help);
    text_printf(out, "fcgilimit_%s %" PRId64 "\n", name, value);
}

/* A limit's name has only letters, digits and "-_.", so it needs no escaping. */
static void write_limits(struct text *out, const struct overview *overview)
{
    const struct limit_view *views = overview->limits.items;
    introduce(out, "requests_total", "counter", "Requests that each limit decided, by outcome.");
    for (size_t i = 0; i < overview->limits.count; i++) {
        for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++)
            text_printf(out, "fcgilimit_requests_total{limit=\"%s\",outcome=\"%s\"} %" PRId64 "\n",
                        views[i].limit->name, outcome_names[outcome], views[i].totals[outcome]);
    }
    introduce(out, "clients", "gauge", "Buckets that each limit has in SQLite.");
    for (size_t i = 0; i < overview->limits.count; i++)
        text_printf(out, "fcgilimit_clients{limit=\"%s\"} %" PRId64 "\n", views[i].limit->name,
                    views[i].clients);
    introduce(out, "running_requests", "gauge", "Requests that hold one of a limit's slots.");
    for (size_t i = 0; i < overview->limits.count; i++) {
        if (views[i].limit->concurrent > 0)
            text_printf(out, "fcgilimit_running_requests{limit=\"%s\"} %" PRId64 "\n",
                        views[i].limit->name, views[i].crowd.running);
    }
}

static void write_stores(struct text *out, const struct overview *overview)
{
    const struct store_view *stores = overview->stores.items;
    introduce(out, "store_up", "gauge", "Whether the store works.");
    for (size_t i = 0; i < overview->stores.count; i++)
        text_printf(out, "fcgilimit_store_up{store=\"%s\"} %d\n", stores[i].name,
                    stores[i].problem == nullptr);
    introduce(out, "store_errors_total", "counter", "Transactions that the store could not make.");
    for (size_t i = 0; i < overview->stores.count; i++)
        text_printf(out, "fcgilimit_store_errors_total{store=\"%s\"} %" PRId64 "\n", stores[i].name,
                    stores[i].errors);
}

static void write_latency(struct text *out, const struct stats *stats)
{
    introduce(out, "decision_seconds", "histogram", "Time taken to decide, with the store's part.");
    uint64_t count = 0;
    for (size_t step = 0; step < LATENCY_STEPS; step++) {
        count += stats->latency[step];
        text_printf(out, "fcgilimit_decision_seconds_bucket{le=\"%g\"} %" PRIu64 "\n",
                    (double)latency_bounds[step] / 1e6, count);
    }
    count += stats->latency[LATENCY_STEPS];
    text_printf(out,
                "fcgilimit_decision_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n"
                "fcgilimit_decision_seconds_sum %.6f\nfcgilimit_decision_seconds_count %" PRIu64
                "\n",
                count, (double)stats->latency_sum / 1e6, count);
}

void metrics_write(struct text *out, const struct limiter *limiter, struct arena *arena)
{
    const struct overview overview = overview_take(limiter, arena);
    write_limits(out, &overview);
    write_single(out, "waiting_requests", "gauge", "Requests that are delayed or wait for a slot.",
                 overview.crowd.waiting);
    write_single(out, "banned_requests_total", "counter", "Requests that met a manual ban.",
                 overview.banned);
    write_stores(out, &overview);
    write_single(out, "store_size_bytes", "gauge", "The SQLite database and its log.",
                 overview.store_bytes);
    write_latency(out, host_stats(limiter->store->host));
}
