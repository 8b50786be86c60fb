#include "report/dashboard.h"

#include <inttypes.h>

#include "config/describe.h"
#include "report/lists.h"
#include "report/overview.h"
#include "util/number.h"

enum { CLIENTS_SHOWN = 10, BANS_SHOWN = 25, BARS_MAX = 96, CHART_HEIGHT = 100 };

static const char top_of_page[] =
    "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
    "<meta name=viewport content=\"width=device-width,initial-scale=1\">\n"
    "<meta http-equiv=refresh content=30><link rel=icon href=\"data:,\"><title>fcgilimit</title>\n"
    "<style>\n"
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b1f24;--faint:#59636e;"
    "--line:#d8dde3;--ok:#2670c4;--no:#d1500f;--good:#17753a}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#101418;--card:#1a2027;--ink:#e6eaee;"
    "--faint:#9aa5b1;--line:#333c46;--ok:#5aa2f0;--no:#f58a4b;--good:#5fc982}}\n"
    "*{box-sizing:border-box}\n"
    "body{font:15px/1.45 system-ui,sans-serif;background:var(--page);color:var(--ink);"
    "max-width:70rem;margin:auto;padding:1rem}\n"
    "h1{font-size:1.4rem;margin:0}h2{font-size:1.05rem;margin:0 0 .2rem}\n"
    "p{margin:.1rem 0 .5rem;overflow-wrap:anywhere}.faint,th,figcaption,.axis{color:var(--faint)}\n"
    "section,.tile{background:var(--card);border:1px solid var(--line);border-radius:8px;"
    "padding:.8rem 1rem;min-width:0}\n"
    "section{margin-top:.8rem}\n"
    ".tiles,.charts{display:grid;gap:.8rem;grid-template-columns:repeat(auto-fit,minmax(9rem,1fr))}"
    "\n"
    ".charts{gap:1.2rem;grid-template-columns:repeat(auto-fit,minmax(15rem,1fr))}\n"
    ".tile b{display:block;font-size:1.5rem}\n"
    ".ok{color:var(--ok);fill:var(--ok)}.no{color:var(--no);fill:var(--no)}.good{color:var(--good)}"
    "\n"
    "figure{margin:0}figcaption,.axis{font-size:.8rem;display:flex;justify-content:space-between}\n"
    "svg{display:block;width:100%;height:5.5rem;border:solid var(--line);border-width:1px 0}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;width:100%;font-size:.9rem}\n"
    "th{font-size:.7rem;letter-spacing:.04em}td{border-top:1px solid var(--line)}\n"
    "th,td{padding:.25rem 1rem .25rem 0;white-space:nowrap}\n"
    ".l{text-align:left}.r{text-align:right;font-variant-numeric:tabular-nums}\n"
    "</style>\n<h1>fcgilimit</h1>\n";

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

static void write_bar(struct text *out, int place, struct bar bar, int64_t highest)
{
    const double passed = CHART_HEIGHT * (double)bar.passed / (double)highest;
    const double refused = CHART_HEIGHT * (double)bar.refused / (double)highest;
    text_printf(out,
                "<g><title>%" PRId64 " allowed, %" PRId64 " refused</title>"
                "<rect class=ok x=%d y=%.1f width=.8 height=%.1f />"
                "<rect class=no x=%d y=%.1f width=.8 height=%.1f /></g>\n",
                bar.passed, bar.refused, place, CHART_HEIGHT - passed, passed, place,
                CHART_HEIGHT - passed - refused, refused);
}

static void write_chart(struct text *out, struct arena *arena, const struct limit_view *view,
                        int64_t minute, const struct chart *chart)
{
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
    for (size_t i = 0; i < min_size(limit->match.count, 3); i++) {
        text_put(out, i == 0 ? ", on " : ", ");
        text_html(out, limit->match.items[i].text);
    }
    text_printf(
        out,
        "%s\n<p><span class=ok>&#9632; %s allowed</span> &nbsp;<span class=no>&#9632; %s %s</span>"
        " &nbsp;<span class=faint>in the last day</span>",
        limit->match.count > 3 ? " and more" : "", describe_number(arena, day.passed),
        describe_number(arena, day.refused), limit->dry_run ? "would be refused" : "refused");
    if (limit->concurrent > 0)
        text_printf(out, " &nbsp;%" PRId64 " running, %" PRId64 " waiting", view->crowd.running,
                    view->crowd.waiting);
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

static void write_health(struct text *out, struct arena *arena, const struct overview *overview,
                         size_t bans)
{
    text_put(out, "<div class=tiles>\n");
    for (size_t i = 0; i < overview->tiers.count; i++) {
        const struct tier_view *tier = &overview->tiers.items[i];
        write_tile(out, tier->problem ? "no" : "good", tier->problem ? "Failing" : "Healthy",
                   arena_printf(arena, "%s store, %s errors", tier->name,
                                describe_number(arena, tier->errors)));
    }
    write_tile(out, "", describe_number(arena, overview->crowd.running), "running in slots");
    write_tile(out, "", describe_number(arena, overview->crowd.waiting), "waiting");
    write_tile(out, "", describe_number(arena, (int64_t)bans), "bans");
    text_put(out, "</div>\n");
    for (size_t i = 0; i < overview->tiers.count; i++) {
        if (overview->tiers.items[i].problem == NULL)
            continue;
        text_put(out, "<section><p class=no>");
        text_html(out, overview->tiers.items[i].problem);
        text_put(out, "</section>\n");
    }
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

    text_put(out, top_of_page);
    text_printf(out, "<p class=faint>%s. The store takes %.1f MB.\n",
                format_time(arena, overview.wall), (double)overview.store_bytes / 1e6);
    write_health(out, arena, &overview, manual.count + automatic.count);
    for (size_t i = 0; i < overview.limits.count; i++)
        write_limit(out, arena, &overview.limits.items[i], overview.minute);
    write_table(
        out, "Most refused clients",
        top_table(limiter, arena,
                  top_of(limiter, host_top(store->host, TOP_MOST_REFUSED), arena, CLIENTS_SHOWN),
                  "REFUSED"));
    write_table(
        out, "Heaviest clients",
        top_table(limiter, arena,
                  top_of(limiter, host_top(store->host, TOP_HEAVIEST), arena, CLIENTS_SHOWN),
                  "REQUESTS"));
    write_table(out, "Bans", bans_table(limiter, arena, &manual, &automatic, BANS_SHOWN));
    text_put(out, "</html>\n");
}
