#include "report/overview.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "config/describe.h"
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
        .stats = stats_of(host_stats(host), limit->host_id),
        .clients = store_buckets(store, limit_family(limit)),
    };
    for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++) {
        view.totals[outcome] = stats_total(view.stats, outcome);
        view.recent[outcome] = history_sum(&view, outcome, minute, RECENT_MINUTES);
    }
    if (limit->concurrent > 0)
        view.crowd = slots_crowd(host, limit->host_id);
    view.concurrent = limit->is_auto ? view.crowd.capacity : limit->concurrent;
    return view;
}

static const char *full_warning(struct arena *arena, const struct limit *limit, int64_t max_clients)
{
    return arena_printf(
        arena,
        "Limit %s has reached max_clients (%s). New anonymous clients share overflow buckets, so "
        "they can be refused for what others did. Raise max_clients in [store], or stop the "
        "source: see fcgilimit top and fcgilimit ban. Room returns as usage expires.",
        limit->name, describe_number(arena, max_clients));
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
        .spool_bytes = spool_use_total(host_spool_use(host)),
        .crowd = slots_crowd(host, 0),
    };
    overview.minute = overview.wall / MINUTE;
    for (enum tier_name tier = store->first_tier; tier < TIER_MEMORY; tier++)
        *ARENA_APPEND(arena, &overview.stores) = (struct store_view){
            tier_names[tier], store_problem(store, tier, arena), store_errors(store, tier)};
    /* Redis has no such bound, so while it works nobody overflows. */
    const bool is_bounded =
        store->first_tier != TIER_REDIS || overview.stores.items[0].problem != nullptr;
    const struct config *config = limiter->config;
    for (size_t i = 0; i < config->limits.count; i++) {
        struct limit_view view = view_of(store, &config->limits.items[i], overview.minute);
        if (is_bounded && view.clients >= config->store.max_clients)
            view.warning = full_warning(arena, view.limit, config->store.max_clients);
        *ARENA_APPEND(arena, &overview.limits) = view;
    }
    return overview;
}

const char *format_time(struct arena *arena, int64_t wall)
{
    const time_t seconds = wall / SECOND;
    struct tm date;
    char text[40] = "";
    if (gmtime_r(&seconds, &date) != nullptr)
        strftime(text, sizeof text, "%Y-%m-%d %H:%M UTC", &date);
    return arena_string(arena, text);
}

const char *const bound_names[] = {"cores", "cpu-quota", "pressure", "memory", "app-pool"};

const char *describe_capacity(struct arena *arena, const struct limit_view *view)
{
    const struct crowd *crowd = &view->crowd;
    const char *cores =
        arena_printf(arena, "%" PRId64 " core%s", crowd->cores, crowd->cores == 1 ? "" : "s");
    const char *const bounds[] = {
        [BOUND_BY_CORES] = arena_printf(arena, "%s; more start while programs sleep", cores),
        [BOUND_BY_QUOTA] =
            arena_printf(arena, "a CPU quota of %s; more start while programs sleep", cores),
        [BOUND_BY_PRESSURE] = "a machine that is short of memory or waiting for its disk",
        [BOUND_BY_MEMORY] = arena_printf(arena, "free memory, for a program of %" PRId64 " MB",
                                         crowd->program_size >> 20),
        [BOUND_BY_POOL] = "the FastCGI app's own pool; more start as it takes them",
    };
    return arena_printf(arena, "%" PRId64 " at once now, bound by %s", crowd->capacity,
                        bounds[crowd->bound]);
}
