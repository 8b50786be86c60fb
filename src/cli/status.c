/* `status`, `top` and `metrics`. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/command.h"
#include "config/describe.h"
#include "report/lists.h"
#include "report/overview.h"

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
                                                          view->crowd.running, view->concurrent)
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
    for (size_t i = 0; i < overview->limits.count; i++) {
        const struct limit_view *view = &overview->limits.items[i];
        if (view->limit->is_auto)
            printf("Capacity (%s): %s.\n", view->limit->name, describe_capacity(arena, view));
    }
    if (overview->spool_bytes > 0)
        printf("Spooled for slow clients: %s.\n",
               describe_amount(arena, overview->spool_bytes, UNIT_BYTES));
    if (overview->crowd.pressed_for >= 0)
        printf("Under pressure since %s. Flows that ask for more than their share: %s.\n",
               format_time(arena, overview->wall - overview->crowd.pressed_for),
               describe_number(arena, overview->crowd.overflowing_flows));
    for (size_t i = 0; i < overview->stores.count; i++) {
        const struct store_view *store = &overview->stores.items[i];
        printf("Store (%s): ", store->name);
        print_toned(store->problem ? TONE_BAD : TONE_GOOD,
                    store->problem ? "failing: " : "healthy");
        printf("%s; %s errors so far.\n", store->problem ? store->problem : "",
               describe_number(arena, store->errors));
    }
    for (size_t i = 0; i < overview->limits.count; i++) {
        if (overview->limits.items[i].warning != nullptr) {
            print_toned(TONE_WARNING, "\nWarning: ");
            puts(overview->limits.items[i].warning);
        }
    }
}

static void add_outcomes(struct json *json, const int64_t counts[OUTCOMES])
{
    for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++)
        json_integer(json, outcome_names[outcome], counts[outcome]);
}

/* The minutes of the last day in which anything happened. */
static void add_history(struct json *json, const struct limit_view *view, int64_t last_minute)
{
    json_open_array(json, "history");
    for (int64_t minute = last_minute - HISTORY_MINUTES + 1; minute <= last_minute; minute++) {
        int64_t counts[OUTCOMES];
        int64_t all = 0;
        for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++)
            all += counts[outcome] = history_sum(view, outcome, minute, 1);
        if (all == 0)
            continue;
        json_open_object(json, nullptr);
        json_integer(json, "time", minute * MINUTE / SECOND);
        add_outcomes(json, counts);
        json_close(json);
    }
    json_close(json);
}

static void add_limit(struct json *json, const struct limit_view *view, int64_t minute)
{
    json_open_object(json, nullptr);
    json_string(json, "name", view->limit->name);
    json_boolean(json, "dry_run", view->limit->dry_run);
    add_outcomes(json, view->totals);
    json_integer(json, "clients", view->clients);
    json_string(json, "warning", view->warning);
    json_integer(json, "running", view->crowd.running);
    json_integer(json, "waiting", view->crowd.waiting);
    json_integer(json, "concurrent", view->concurrent);
    json_string(json, "bound_by", view->limit->is_auto ? bound_names[view->crowd.bound] : nullptr);
    add_history(json, view, minute);
    json_close(json);
}

static void print_json(const struct overview *overview)
{
    struct json json = json_begin();
    json_integer(&json, "since", overview->since / SECOND);
    json_integer(&json, "running", overview->crowd.running);
    json_integer(&json, "waiting", overview->crowd.waiting);
    json_boolean(&json, "under_pressure", overview->crowd.pressed_for >= 0);
    json_integer(&json, "overflowing_flows", overview->crowd.overflowing_flows);
    json_integer(&json, "banned", overview->banned);
    json_integer(&json, "store_bytes", overview->store_bytes);
    json_integer(&json, "spool_bytes", overview->spool_bytes);
    json_open_array(&json, "stores");
    for (size_t i = 0; i < overview->stores.count; i++) {
        const struct store_view *store = &overview->stores.items[i];
        json_open_object(&json, nullptr);
        json_string(&json, "name", store->name);
        json_boolean(&json, "ok", store->problem == nullptr);
        json_string(&json, "problem", store->problem);
        json_integer(&json, "errors", store->errors);
        json_close(&json);
    }
    json_close(&json);
    json_open_array(&json, "limits");
    for (size_t i = 0; i < overview->limits.count; i++)
        add_limit(&json, &overview->limits.items[i], overview->minute);
    json_close(&json);
    json_print_line(&json);
}

static enum nagios judge_health(const struct overview *overview, struct text *findings)
{
    enum nagios state = NAGIOS_OK;
    for (size_t i = 0; i < overview->stores.count; i++) {
        const struct store_view *store = &overview->stores.items[i];
        if (store->problem != nullptr) {
            text_printf(findings, "%s is failing: %s. ", store->name, store->problem);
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
    const bool checks = invocation->options[OPTION_CHECK] != nullptr;
    struct text findings = {};
    const enum nagios state = judge_health(&overview, &findings);
    const char *words = text_keep(&findings, &invocation->arena);
    const bool has_files = invocation->limiter.store->registry != nullptr;
    if (!has_files && !checks)
        return fail_of_files(invocation);
    if (invocation->options[OPTION_JSON] != nullptr)
        print_json(&overview);
    else if (checks)
        print_for_nagios(&overview, state, words);
    else
        print_for_people(&invocation->arena, &overview);
    return checks ? (int)state : EX_OK;
}

static void print_top(struct invocation *invocation, const char *title, enum top_name which)
{
    const struct table table = top_table(&invocation->limiter, &invocation->arena, which);
    puts(title);
    if (table_is_empty(&table))
        puts("Nobody.");
    else
        table_print(&table);
}

int command_top(struct invocation *invocation)
{
    if (invocation->options[OPTION_JSON] == nullptr) {
        print_top(invocation,
                  "Most refused, of the clients seen in the last day:", TOP_MOST_REFUSED);
        print_top(invocation, "\nHeaviest:", TOP_HEAVIEST);
        return EX_OK;
    }
    struct json json = json_begin();
    top_json(&invocation->limiter, &invocation->arena, TOP_MOST_REFUSED, &json, "most_refused");
    top_json(&invocation->limiter, &invocation->arena, TOP_HEAVIEST, &json, "heaviest");
    json_print_line(&json);
    return EX_OK;
}

int command_metrics(struct invocation *invocation)
{
    store_probe(invocation->limiter.store);
    struct text out = {};
    metrics_write(&out, &invocation->limiter, &invocation->arena);
    fputs(text_keep(&out, &invocation->arena), stdout);
    return EX_OK;
}
