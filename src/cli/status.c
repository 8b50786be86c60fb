/* `status` and `metrics`. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/command.h"
#include "config/describe.h"
#include "report/json.h"
#include "report/metrics.h"
#include "report/overview.h"
#include "report/table.h"

enum nagios { NAGIOS_OK, NAGIOS_WARNING, NAGIOS_CRITICAL };

static bool refuses_too_much(const struct limit_view *view)
{
    return !view->limit->dry_run && refused_percent(view->recent) > REFUSED_PERCENT_WARNED;
}

static void add_row(struct table *table, const struct limit_view *view)
{
    struct arena *arena = table->arena;
    const struct limit *limit = view->limit;
    table_add(table, arena_printf(arena, "%s%s", limit->name, limit->dry_run ? " (dry run)" : ""));
    for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++)
        table_add_number(table, view->totals[outcome]);
    table_add_toned(table, arena_printf(arena, "%.0f%%", refused_percent(view->recent)),
                    refuses_too_much(view) ? TONE_WARNING : TONE_PLAIN);
    table_add_number(table, view->clients);
    table_add(table, limit->concurrent > 0 ? arena_printf(arena, "%" PRId64 "/%" PRId64,
                                                          view->crowd.running, limit->concurrent)
                                           : "-");
}

static void print_for_people(struct arena *arena, const struct overview *overview)
{
    struct table table =
        table_new(arena, "lrrrrrrr",
                  "LIMIT|ALLOWED|DELAYED|REFUSED|WOULD REFUSE|LAST 15 MIN|CLIENTS|RUNNING");
    for (size_t i = 0; i < overview->limits.count; i++)
        add_row(&table, &overview->limits.items[i]);
    table_print(&table);
    printf("\nTotals since %s; LAST 15 MIN is the share refused.\n",
           format_time(arena, overview->since));
    printf("Waiting now: %" PRId64 ". Turned away by manual bans: %s.\n", overview->crowd.waiting,
           describe_number(arena, overview->banned));
    for (size_t i = 0; i < overview->tiers.count; i++) {
        const struct tier_view *tier = &overview->tiers.items[i];
        printf("Store (%s): ", tier->name);
        print_toned(tier->problem ? TONE_BAD : TONE_GOOD, tier->problem ? "failing: " : "healthy");
        printf("%s; %s errors so far.\n", tier->problem ? tier->problem : "",
               describe_number(arena, tier->errors));
    }
}

/* The minutes of the last day in which anything happened. */
static void add_history(struct text *out, const struct limit_view *view, int64_t last_minute)
{
    size_t written = 0;
    text_put(out, ", \"history\": [");
    for (int64_t minute = last_minute - HISTORY_MINUTES + 1; minute <= last_minute; minute++) {
        int64_t counts[OUTCOMES];
        int64_t all = 0;
        for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++)
            all += counts[outcome] = history_sum(view, outcome, minute, 1);
        if (all == 0)
            continue;
        text_printf(out, "%s{\"time\": %" PRId64, json_comma(written++), minute * 60);
        json_outcomes(out, counts);
        text_put(out, "}");
    }
    text_put(out, "]");
}

static void print_json(const struct overview *overview)
{
    struct text out = {0};
    text_printf(&out, "{\"since\": %" PRId64, overview->since / SECOND);
    json_number(&out, "running", overview->crowd.running);
    json_number(&out, "waiting", overview->crowd.waiting);
    json_number(&out, "banned", overview->banned);
    json_number(&out, "store_bytes", overview->store_bytes);
    text_put(&out, ", \"stores\": [");
    for (size_t i = 0; i < overview->tiers.count; i++) {
        const struct tier_view *tier = &overview->tiers.items[i];
        text_printf(&out, "%s{\"name\": \"%s\", \"ok\": %s", json_comma(i), tier->name,
                    json_bool(tier->problem == NULL));
        json_member(&out, "problem", tier->problem);
        json_number(&out, "errors", tier->errors);
        text_put(&out, "}");
    }
    text_put(&out, "], \"limits\": [");
    for (size_t i = 0; i < overview->limits.count; i++) {
        const struct limit_view *view = &overview->limits.items[i];
        text_printf(&out, "%s{\"name\": \"%s\", \"dry_run\": %s", json_comma(i), view->limit->name,
                    json_bool(view->limit->dry_run));
        json_outcomes(&out, view->totals);
        json_number(&out, "clients", view->clients);
        json_number(&out, "running", view->crowd.running);
        json_number(&out, "waiting", view->crowd.waiting);
        add_history(&out, view, overview->minute);
        text_put(&out, "}");
    }
    json_print(&out, "]}");
}

static enum nagios judge_health(const struct overview *overview, struct text *findings)
{
    enum nagios state = NAGIOS_OK;
    for (size_t i = 0; i < overview->tiers.count; i++) {
        const struct tier_view *tier = &overview->tiers.items[i];
        if (tier->problem != NULL) {
            text_printf(findings, "%s is failing: %s. ", tier->name, tier->problem);
            state = NAGIOS_CRITICAL;
        }
    }
    for (size_t i = 0; i < overview->limits.count; i++) {
        const struct limit_view *view = &overview->limits.items[i];
        if (refuses_too_much(view)) {
            text_printf(findings, "%s refused %.0f%% in the last %d minutes. ", view->limit->name,
                        refused_percent(view->recent), RECENT_MINUTES);
            state = state == NAGIOS_OK ? NAGIOS_WARNING : state;
        }
    }
    return state;
}

static void print_for_nagios(const struct overview *overview, enum nagios state,
                             const char *findings)
{
    static const char *const states[] = {"OK", "WARNING", "CRITICAL"};
    printf("FCGILIMIT %s: %s|", states[state],
           state == NAGIOS_OK ? "the store is healthy. " : findings);
    for (size_t i = 0; i < overview->limits.count; i++)
        printf(" '%s'=%.1f%%;%d", overview->limits.items[i].limit->name,
               refused_percent(overview->limits.items[i].recent), REFUSED_PERCENT_WARNED);
    putchar('\n');
}

int command_status(struct invocation *invocation)
{
    store_probe(invocation->limiter.store);
    const struct overview overview = overview_take(&invocation->limiter, &invocation->arena);
    const bool checks = invocation->options[OPTION_CHECK] != NULL;
    struct text findings = {0};
    const enum nagios state = judge_health(&overview, &findings);
    const char *words = text_keep(&findings, &invocation->arena);
    const bool has_files = invocation->limiter.store->registry != NULL;
    if (!has_files && !checks)
        return fail_of_files(invocation);
    if (invocation->options[OPTION_JSON] != NULL)
        print_json(&overview);
    else if (checks)
        print_for_nagios(&overview, state, words);
    else
        print_for_people(&invocation->arena, &overview);
    return checks ? (int)state : EX_OK;
}

int command_metrics(struct invocation *invocation)
{
    store_probe(invocation->limiter.store);
    struct text out = {0};
    metrics_write(&out, &invocation->limiter, &invocation->arena);
    fputs(text_keep(&out, &invocation->arena), stdout);
    return EX_OK;
}
