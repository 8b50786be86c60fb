/* The overview as a web page. */
#include <assert.h>
#include <inttypes.h>

#include "config/describe.h"
#include "report/lists.h"
#include "report/overview.h"
#include "util/number.h"

enum { BANS_SHOWN = 25, MATCHES_SHOWN = 3, BARS_MAX = 96, CHART_HEIGHT = 100 };

static const char dashboard_html[] = {
#embed "dashboard.html" suffix(, 0)
};
static const char dashboard_css[] = {
#embed "dashboard.css" suffix(, 0)
};

struct bar {
    int64_t passed;
    int64_t refused;
};

struct chart {
    const char *title;
    const char *start;
    const char *step;
    int bars;
    int minutes; /* in a bar */
};

static struct bar bar_of(const struct limit_view *view, int64_t last_minute, int minutes)
{
    return (struct bar){
        history_sum(view, OUTCOME_ALLOWED, last_minute, minutes) +
            history_sum(view, OUTCOME_DELAYED, last_minute, minutes),
        history_sum(view, OUTCOME_REFUSED, last_minute, minutes) +
            history_sum(view, OUTCOME_WOULD_REFUSE, last_minute, minutes),
    };
}

static void write_bar(struct text *out, int x, struct bar bar, int64_t highest)
{
    const double passed = CHART_HEIGHT * (double)bar.passed / (double)highest;
    const double refused = CHART_HEIGHT * (double)bar.refused / (double)highest;
    text_printf(out,
                "<g><title>%" PRId64 " allowed, %" PRId64 " refused</title>"
                "<rect class=ok x=%d y=%.1f width=.8 height=%.1f />"
                "<rect class=no x=%d y=%.1f width=.8 height=%.1f /></g>\n",
                bar.passed, bar.refused, x, CHART_HEIGHT - passed, passed, x,
                CHART_HEIGHT - passed - refused, refused);
}

static void write_chart(struct text *out, struct arena *arena, const struct limit_view *view,
                        int64_t minute, const struct chart *chart)
{
    assert(chart->bars <= BARS_MAX && chart->bars * chart->minutes <= HISTORY_MINUTES);
    struct bar bars[BARS_MAX];
    int64_t highest = 0;
    for (int i = 0; i < chart->bars; i++) {
        bars[i] =
            bar_of(view, minute - (int64_t)(chart->bars - 1 - i) * chart->minutes, chart->minutes);
        highest = max64(highest, bars[i].passed + bars[i].refused);
    }
    text_printf(out,
                "<figure><figcaption><span>%s</span><span>peak %s %s</span></figcaption>\n"
                "<svg role=img aria-label=\"%s\" viewBox=\"0 0 %d %d\" preserveAspectRatio=none>\n",
                chart->title, describe_number(arena, highest), chart->step, chart->title,
                chart->bars, CHART_HEIGHT);
    for (int i = 0; i < chart->bars; i++) {
        if (bars[i].passed + bars[i].refused > 0)
            write_bar(out, i, bars[i], highest);
    }
    text_printf(out, "</svg><div class=axis><span>%s</span><span>now</span></div></figure>\n",
                chart->start);
}

static void write_limit(struct text *out, struct arena *arena, const struct limit_view *view,
                        int64_t minute)
{
    static const struct chart charts[] = {
        {"Last hour", "60 minutes ago", "a minute", 60, 1},
        {"Last day", "24 hours ago", "in 15 minutes", BARS_MAX, 15},
    };
    const struct limit *limit = view->limit;
    const struct bar day = bar_of(view, minute, HISTORY_MINUTES);
    text_printf(out, "<section><h2>%s%s</h2>\n<p class=faint>", limit->name,
                limit->dry_run ? " (dry run)" : "");
    text_html(out, describe_limit(arena, limit));
    for (size_t i = 0; i < min_size(limit->match.count, MATCHES_SHOWN); i++) {
        text_put(out, i == 0 ? ", on " : ", ");
        text_html(out, limit->match.items[i].text);
    }
    text_printf(
        out,
        "%s\n<p><span class=ok>&#9632; %s allowed</span> &nbsp;<span class=no>&#9632; %s %s</span>"
        " &nbsp;<span class=faint>in the last day</span>",
        limit->match.count > MATCHES_SHOWN ? " and more" : "", describe_number(arena, day.passed),
        describe_number(arena, day.refused), limit->dry_run ? "would be refused" : "refused");
    if (limit->concurrent > 0)
        text_printf(out, " &nbsp;%" PRId64 " running, %" PRId64 " waiting", view->crowd.running,
                    view->crowd.waiting);
    if (limit->is_auto)
        text_printf(out, " <span class=faint>(%s)</span>", describe_capacity(arena, view));
    text_put(out, "\n<div class=charts>\n");
    for (size_t i = 0; i < COUNT_OF(charts); i++)
        write_chart(out, arena, view, minute, &charts[i]);
    text_put(out, "</div></section>\n");
}

static void write_tile(struct text *out, const char *class, const char *value, const char *caption)
{
    text_printf(out, "<div class=tile><b class=\"%s\">%s</b><span class=faint>%s</span></div>\n",
                class, value, caption);
}

static void write_warning(struct text *out, const char *warning)
{
    if (warning == nullptr)
        return;
    text_put(out, "<section><p class=no>");
    text_html(out, warning);
    text_put(out, "</section>\n");
}

static void write_health(struct text *out, struct arena *arena, const struct overview *overview,
                         size_t bans)
{
    text_put(out, "<div class=tiles>\n");
    for (size_t i = 0; i < overview->stores.count; i++) {
        const struct store_view *store = &overview->stores.items[i];
        write_tile(out, store->problem ? "no" : "good", store->problem ? "Failing" : "Healthy",
                   arena_printf(arena, "%s store, %s errors", store->name,
                                describe_number(arena, store->errors)));
    }
    write_tile(out, "", describe_number(arena, overview->crowd.running), "running in slots");
    write_tile(out, "", describe_number(arena, overview->crowd.waiting), "waiting");
    write_tile(out, "", describe_number(arena, (int64_t)bans), "bans");
    text_put(out, "</div>\n");
    for (size_t i = 0; i < overview->stores.count; i++)
        write_warning(out, overview->stores.items[i].problem);
    for (size_t i = 0; i < overview->limits.count; i++)
        write_warning(out, overview->limits.items[i].warning);
}

static void write_table(struct text *out, const char *title, struct table table)
{
    text_printf(out, "<section><h2>%s</h2><div class=scroll>", title);
    if (table_is_empty(&table))
        text_put(out, "<p class=faint>None.");
    else
        table_html(&table, out);
    text_put(out, "</div></section>\n");
}

void dashboard_write(struct text *out, const struct limiter *limiter, struct arena *arena)
{
    struct store *store = limiter->store;
    struct automatic_bans automatic;
    bans_list(store, arena, &automatic);
    const struct manual_bans manual = registry_bans(store->registry, arena);
    const struct overview overview = overview_take(limiter, arena);

    text_printf(out, "%s<style>\n%s</style>\n<h1>fcgilimit</h1>\n", dashboard_html, dashboard_css);
    text_printf(out, "<p class=faint>%s. The store takes %.1f MB.\n",
                format_time(arena, overview.wall), (double)overview.store_bytes / 1e6);
    write_health(out, arena, &overview, manual.count + automatic.count);
    for (size_t i = 0; i < overview.limits.count; i++)
        write_limit(out, arena, &overview.limits.items[i], overview.minute);
    write_table(out, "Most refused clients", top_table(limiter, arena, TOP_MOST_REFUSED));
    write_table(out, "Heaviest clients", top_table(limiter, arena, TOP_HEAVIEST));
    write_table(out, "Bans", bans_table(limiter, arena, &manual, &automatic, BANS_SHOWN));
    text_put(out, "</html>\n");
}
