/* What a replay found, for people and as JSON. */
#include <inttypes.h>

#include "config/describe.h"
#include "replay/replay.h"
#include "report/overview.h"
#include "report/table.h"
#include "util/json.h"
#include "util/number.h"

enum { CLIENTS_SHOWN = 5, CLIENTS_IN_JSON = 20 };

struct finding {
    const struct limit *limit;
    const int64_t *counts;
    int64_t allowed;
    int64_t refused;
    struct peak_summary peaks;
    bool is_sampled;
    struct top_list hit;
    const char *suggestion; /* a rate as it would be written, or nullptr */
};

static struct finding finding_of(struct replay *replay, size_t i)
{
    struct replay_tally *tally = &replay->tallies[i];
    struct finding finding = {
        .limit = &replay->config.limits.items[i],
        .counts = tally->counts,
        .allowed = tally->counts[OUTCOME_ALLOWED] + tally->counts[OUTCOME_DELAYED],
        .refused = tally->counts[OUTCOME_REFUSED] + tally->counts[OUTCOME_WOULD_REFUSE],
        .is_sampled = tally->peaks.halvings > 0,
        .peaks = peaks_finish(&tally->peaks),
    };
    if (tally->most_refused != nullptr)
        finding.hit = top_list(tally->most_refused, &replay->arena, 0);
    const struct rate *rate = &finding.limit->allowances.items[0].rate;
    if (finding.peaks.clients > 0 && rate->amount > 0)
        finding.suggestion = arena_printf(&replay->arena, "%" PRId64 "/%s", finding.peaks.p999,
                                          describe_window(&replay->arena, rate));
    return finding;
}

/* nullptr if there is nothing to remark on. */
static const char *remark_on(const struct finding *finding)
{
    if (finding->allowed + finding->refused == 0)
        return "It is never reached: it decided no request in this log.";
    if (finding->refused == 0 && finding->counts[OUTCOME_DELAYED] == 0)
        return "It is never reached in this log.";
    if (refused_percent(finding->counts) > REFUSED_PERCENT_WARNED)
        return "It refuses more than 30% of its requests: is this a flood, or is it too low?";
    return nullptr;
}

static void print_peaks(struct arena *arena, const struct finding *finding)
{
    const struct peak_summary *peaks = &finding->peaks;
    const struct limit *limit = finding->limit;
    printf(
        "  Peak use in one window, of %s%s client%s: median %s, 99th percentile %s, highest %s\n",
        finding->is_sampled ? "about " : "", describe_number(arena, peaks->clients),
        peaks->clients == 1 ? "" : "s", describe_number(arena, peaks->median),
        describe_number(arena, peaks->p99), describe_number(arena, peaks->highest));
    if (finding->suggestion == nullptr)
        return;
    const char *also = "";
    if (limit->algorithm == TOKEN_BUCKET)
        also = ", with as large a burst,";
    else if (limit->algorithm == LEAKY_BUCKET)
        also = ", with as large a queue and a wait of one window,";
    printf("  rate = %s%s would have left 99.9%% of them alone\n", finding->suggestion, also);
}

static void print_finding(struct arena *arena, const struct finding *finding)
{
    const struct limit *limit = finding->limit;
    putchar('\n');
    print_toned(TONE_TITLE, limit->name);
    printf(": %s%s\n  %s allowed", describe_limit(arena, limit), limit->dry_run ? " (dry run)" : "",
           describe_number(arena, finding->allowed));
    if (finding->counts[OUTCOME_DELAYED] > 0)
        printf(" (%s after a delay)", describe_number(arena, finding->counts[OUTCOME_DELAYED]));
    printf(", %s refused (%.1f%%)\n", describe_number(arena, finding->refused),
           refused_percent(finding->counts));
    if (finding->peaks.clients > 0)
        print_peaks(arena, finding);
    if (limit->concurrent > 0)
        puts("  Its concurrent is not replayed: a log does not say how long requests ran.");
    if (remark_on(finding) != nullptr)
        print_toned(TONE_WARNING, arena_printf(arena, "  %s\n", remark_on(finding)));

    struct table table = table_new(arena, "llr", "|HIT MOST|REFUSED");
    for (size_t i = 0; i < min_size(finding->hit.count, CLIENTS_SHOWN); i++) {
        table_add(&table, "");
        table_add(&table, finding->hit.items[i].label);
        table_add_number(&table, finding->hit.items[i].count);
    }
    if (!table_is_empty(&table))
        table_print(&table);
}

void replay_print(struct replay *replay)
{
    struct arena *arena = &replay->arena;
    printf("%s", describe_amount(arena, replay->requests, UNIT_REQUESTS));
    if (replay->requests > 0)
        printf(" from %s to %s; %s would have been refused", format_time(arena, replay->first_time),
               format_time(arena, replay->last_time), describe_number(arena, replay->refused));
    puts(".");
    if (replay->unplaced > 0)
        printf("%s came from a trusted proxy with no client in the log, and share one bucket.\n",
               describe_number(arena, replay->unplaced));
    for (size_t i = 0; i < replay->config.limits.count; i++) {
        const struct finding finding = finding_of(replay, i);
        print_finding(arena, &finding);
    }
    for (size_t i = 0; i < replay->skipped.count; i++) {
        putchar('\n');
        print_toned(TONE_TITLE, replay->skipped.items[i].limit->name);
        printf(": not replayed: %s\n", replay->skipped.items[i].reason);
    }
}

static void add_finding(struct json *json, const struct finding *finding)
{
    json_open_object(json, nullptr);
    json_string(json, "name", finding->limit->name);
    for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++)
        json_integer(json, outcome_names[outcome], finding->counts[outcome]);
    json_integer(json, "clients", finding->peaks.clients);
    json_boolean(json, "sampled", finding->is_sampled);
    json_open_object(json, "peak");
    json_integer(json, "median", finding->peaks.median);
    json_integer(json, "p99", finding->peaks.p99);
    json_integer(json, "highest", finding->peaks.highest);
    json_close(json);
    json_string(json, "suggested_rate", finding->suggestion);
    json_string(json, "remark", remark_on(finding));
    json_open_array(json, "hit_most");
    for (size_t i = 0; i < min_size(finding->hit.count, CLIENTS_IN_JSON); i++) {
        json_open_object(json, nullptr);
        json_integer(json, "refused", finding->hit.items[i].count);
        json_string(json, "client", finding->hit.items[i].label);
        json_close(json);
    }
    json_close(json);
    json_close(json);
}

void replay_print_json(struct replay *replay)
{
    struct json json = json_begin();
    json_integer(&json, "requests", replay->requests);
    json_integer(&json, "refused", replay->refused);
    json_integer(&json, "unreadable", replay->unreadable);
    json_integer(&json, "from", replay->first_time / SECOND);
    json_integer(&json, "to", replay->last_time / SECOND);
    json_open_array(&json, "limits");
    for (size_t i = 0; i < replay->config.limits.count; i++) {
        const struct finding finding = finding_of(replay, i);
        add_finding(&json, &finding);
    }
    json_close(&json);
    json_open_array(&json, "not_replayed");
    for (size_t i = 0; i < replay->skipped.count; i++) {
        json_open_object(&json, nullptr);
        json_string(&json, "name", replay->skipped.items[i].limit->name);
        json_string(&json, "reason", replay->skipped.items[i].reason);
        json_close(&json);
    }
    json_close(&json);
    json_print_line(&json);
}
