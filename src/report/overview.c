#include "report/overview.h"

#include <sys/stat.h>

#include "limiter/bucket.h"

int64_t history_sum(const struct limit_view *view, enum outcome outcome, int64_t last_minute,
                    int64_t minutes)
{
    int64_t sum = 0;
    for (int64_t minute = last_minute; minute > last_minute - minutes && minute >= 0; minute--)
        sum += stats_in_minute(view->stats, outcome, minute);
    return sum;
}

double refused_percent(const int64_t counts[OUTCOMES])
{
    const int64_t refused = counts[OUTCOME_REFUSED] + counts[OUTCOME_WOULD_REFUSE];
    const int64_t all = counts[OUTCOME_ALLOWED] + counts[OUTCOME_DELAYED] + refused;
    return all > 0 ? 100.0 * (double)refused / (double)all : 0;
}

static struct limit_view view_of(const struct store *store, const struct limit *limit,
                                 int64_t minute)
{
    struct host *host = store->host;
    struct limit_view view = {
        .limit = limit,
        .stats = stats_of(host_stats(host), limit->name_id),
        .clients = store_buckets(store, limit_family(limit)),
    };
    for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++) {
        view.totals[outcome] = stats_total(view.stats, outcome);
        view.recent[outcome] = history_sum(&view, outcome, minute, RECENT_MINUTES);
    }
    if (limit->concurrent > 0)
        view.crowd = slots_crowd(host, limit->name_id);
    return view;
}

static int64_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

struct overview overview_take(const struct limiter *limiter, struct arena *arena)
{
    static const char *const tier_names[] = {[TIER_REDIS] = "redis", [TIER_SQLITE] = "sqlite"};
    const struct store *store = limiter->store;
    struct host *host = store->host;
    struct overview overview = {
        .wall = clock_wall(),
        .since = host_stats(host)->since,
        .banned = (int64_t)host_stats(host)->banned,
        .store_bytes = size_of(store->paths.counters) + size_of(store->paths.log),
        .crowd = slots_crowd(host, 0),
    };
    overview.minute = overview.wall / MINUTE;
    for (enum tier_name tier = store->first_tier; tier < TIER_MEMORY; tier++)
        *ARENA_APPEND(arena, &overview.tiers) = (struct tier_view){
            tier_names[tier], store_problem(store, tier, arena), store_errors(store, tier)};
    for (size_t i = 0; i < limiter->config->limits.count; i++)
        *ARENA_APPEND(arena, &overview.limits) =
            view_of(store, &limiter->config->limits.items[i], overview.minute);
    return overview;
}

const struct limit *limit_by_name_id(const struct config *config, uint64_t name_id)
{
    for (size_t i = 0; i < config->limits.count; i++) {
        if (config->limits.items[i].name_id == name_id)
            return &config->limits.items[i];
    }
    return NULL;
}

struct top_list top_of(const struct limiter *limiter, const struct top *top, struct arena *arena,
                       size_t most)
{
    struct top_list list = top_list(top, arena, clock_wall());
    size_t kept = 0;
    for (size_t i = 0; i < list.count && kept < most; i++) {
        if (limit_by_name_id(limiter->config, list.items[i].limit) != NULL)
            list.items[kept++] = list.items[i];
    }
    list.count = kept;
    return list;
}

const char *format_time(struct arena *arena, int64_t wall)
{
    const time_t seconds = wall / SECOND;
    struct tm date;
    char text[40] = "";
    if (gmtime_r(&seconds, &date) != NULL)
        strftime(text, sizeof text, "%Y-%m-%d %H:%M UTC", &date);
    return arena_string(arena, text);
}
