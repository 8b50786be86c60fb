#include <stdio.h>
#include <string.h>

#include "answer/reply.h"
#include "cli/command.h"
#include "config/describe.h"
#include "report/table.h"
#include "util/json.h"

/* From the range for documentation, so that it has used nothing. */
#define STRANGER "192.0.2.1"

/* Returns false after saying what is wrong. */
static bool add_params(struct invocation *invocation, struct strings *params)
{
    struct arena *arena = &invocation->arena;
    const struct strings *words = &invocation->arguments;
    const char *url = words->items[words->count - 1];
    const char *address =
        invocation->options[OPTION_IP] != nullptr ? invocation->options[OPTION_IP] : STRANGER;
    const char *scheme_end = strstr(url, "://");
    if (!address_parse(address, &(struct address){}))
        return fail(false, "--ip %s: expected an address such as 192.0.2.7", address);
    if (url[0] != '/' && scheme_end == nullptr)
        return fail(false, "expected a URL such as /path?query or https://host/path, not \"%s\"",
                    url);
    *ARENA_APPEND(arena, params) =
        arena_printf(arena, "REQUEST_METHOD=%s", words->count > 1 ? words->items[0] : "GET");
    *ARENA_APPEND(arena, params) = arena_printf(arena, "REQUEST_URI=%s", url);
    *ARENA_APPEND(arena, params) = arena_printf(arena, "REMOTE_ADDR=%s", address);
    if (url[0] != '/')
        *ARENA_APPEND(arena, params) = arena_printf(
            arena, "SERVER_NAME=%.*s", (int)strcspn(scheme_end + 3, "/?"), scheme_end + 3);
    for (size_t i = 0; i < invocation->headers.count; i++) {
        char *value = arena_string(arena, invocation->headers.items[i]);
        const char *name = string_trim(strsep(&value, ":"));
        if (value == nullptr)
            return fail(false, "expected a header such as -H 'X-API-Key: secret'");
        *ARENA_APPEND(arena, params) =
            arena_printf(arena, "%s=%s", header_param(arena, name), string_trim(value));
    }
    *ARENA_APPEND(arena, params) = nullptr;
    return true;
}

static const char *verdict_in_words(struct arena *arena, const struct reading *reading)
{
    const char *mood = reading->quota->limit->dry_run ? "would refuse" : "refuses";
    if (reading->refusal == NOT_REFUSED)
        return reading->verdict.delay > 0
                   ? arena_printf(arena, "delays by %s",
                                  describe_duration(arena, reading->verdict.delay))
                   : "allows";
    if (reading->verdict.retry == RETRY_NEVER)
        return arena_printf(arena, "%s always", mood);
    return arena_printf(arena, "%s for %s%s", mood, describe_wait(arena, reading->verdict.retry),
                        reading->refusal == REFUSED_BAN ? " (banned)" : "");
}

static void add_row(struct table *table, const struct reading *reading)
{
    struct arena *arena = table->arena;
    const struct bucket_quota *quota = reading->quota;
    if (quota == nullptr)
        return;
    const char *rate = describe_rate(arena, &quota->rate, quota->limit->unit);
    table_add(table, arena_printf(arena, "%s%s", quota->limit->name,
                                  quota->is_ceiling ? " (ceiling)" : ""));
    table_add(table, quota->label.text);
    table_add(table, quota->slots > 0 ? arena_printf(arena, "%s, %s at once", rate,
                                                     quota->limit->is_auto
                                                         ? "auto"
                                                         : describe_number(arena, quota->slots))
                                      : rate);
    table_add_number(table, reading->cost);
    table_add(table,
              reading->is_metered ? describe_number(arena, reading_available(reading)) : "-");
    table_add_toned(table, verdict_in_words(arena, reading),
                    reading->refusal ? TONE_BAD : TONE_GOOD);
}

static void print_robot(const struct robot *robot)
{
    if (robot->domain != nullptr)
        printf("The DNS has verified that it belongs to %s.\n", robot->domain);
    else if (robot->claim != CLAIMS_NOTHING)
        puts("It claims to be a robot, and is not verified. This command makes no lookup.");
}

static void print_for_people(struct arena *arena, const struct decision *decision)
{
    printf("Client %s, in plan %s%s.\n", decision->client.label, decision->client.plan,
           decision->client.exempt ? ", is exempt" : "");
    print_robot(&decision->client.robot);
    putchar('\n');
    struct table table = table_new(arena, "lllrrl", "LIMIT|COUNTS|RATE|COST|LEFT|VERDICT");
    for (size_t i = 0; i < decision->rulings.count; i++) {
        add_row(&table, &decision->rulings.items[i].own);
        add_row(&table, &decision->rulings.items[i].ceiling);
    }
    if (decision->rulings.count > 0)
        table_print(&table);
    else
        puts(decision->answer == ANSWER_BANNED ? "It is banned by hand: see fcgilimit bans."
                                               : "No limit applies.");
    fputs("\nThe answer now: ", stdout);
    if (decision->answer == ANSWER_PASS)
        print_toned(TONE_GOOD, "allowed.\n");
    else
        print_toned(TONE_BAD, arena_printf(arena, "%d. %s\n", refusal_status(decision),
                                           refusal_detail(decision)));
}

static void add_reading(struct json *json, const struct reading *reading)
{
    const struct bucket_quota *quota = reading->quota;
    if (quota == nullptr)
        return;
    json_open_object(json, nullptr);
    json_string(json, "name", quota->limit->name);
    json_boolean(json, "ceiling", quota->is_ceiling);
    json_boolean(json, "dry_run", quota->limit->dry_run);
    json_string(json, "client", quota->label.text);
    json_integer(json, "cost", reading->cost);
    if (reading->is_metered)
        json_integer(json, "remaining", reading_available(reading));
    json_string(json, "refusal", reading->refusal ? refusal_names[reading->refusal] : nullptr);
    json_close(json);
}

static void print_json(const struct decision *decision)
{
    const bool allowed = decision->answer == ANSWER_PASS;
    struct json json = json_begin();
    json_boolean(&json, "allowed", allowed);
    json_boolean(&json, "exempt", decision->client.exempt);
    json_string(&json, "client", decision->client.label);
    json_string(&json, "plan", decision->client.plan);
    if (decision->client.robot.claim != CLAIMS_NOTHING)
        json_string(&json, "verified", decision->client.robot.domain);
    json_integer(&json, "status", allowed ? 200 : refusal_status(decision));
    if (!allowed && decision->retry != RETRY_NEVER)
        json_integer(&json, "retry_after", decision_retry_seconds(decision));
    json_integer(&json, "delay_ms", decision->delay);
    json_open_array(&json, "limits");
    for (size_t i = 0; i < decision->rulings.count; i++) {
        add_reading(&json, &decision->rulings.items[i].own);
        add_reading(&json, &decision->rulings.items[i].ceiling);
    }
    json_close(&json);
    json_print_line(&json);
}

static ssize_t read_no_body(void *, char *buffer, size_t size)
{
    memset(buffer, 0, size);
    return 0;
}

int command_explain(struct invocation *invocation)
{
    struct strings params = {};
    if (!add_params(invocation, &params))
        return EX_USAGE;
    struct request request;
    request_init(&request, &invocation->arena, params.items, true);
    request.body.source.read = read_no_body;
    const struct decision decision = limiter_decide(&invocation->limiter, &request, DECIDE_PEEK);
    if (decision.tier > invocation->limiter.store->first_tier)
        return fail_of_store(invocation);
    if (invocation->options[OPTION_JSON] != nullptr)
        print_json(&decision);
    else
        print_for_people(&invocation->arena, &decision);
    return EX_OK;
}
