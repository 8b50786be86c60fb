#include "fetch/advice.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "config/value.h"
#include "fetch/forecast.h"
#include "util/number.h"

/* A Reset below this, a day in 2001, is a delay. From a thousand times this it is milliseconds. */
#define EPOCH_SECONDS_MIN INT64_C(1000000000)

struct reader {
    CURL *curl;
    struct arena arena;
    struct outcome *outcome;
    int64_t date; /* or UNSTATED */
    bool trusts_clocks;
};

/* A copy, or NULL. */
static char *header(struct reader *reader, const char *name, size_t index)
{
    struct curl_header *found = NULL;
    if (curl_easy_header(reader->curl, name, index, CURLH_HEADER, -1, &found) != CURLHE_OK)
        return NULL;
    return arena_string(&reader->arena, found->value);
}

/* A fraction, which some servers send, is rounded up. */
static int64_t read_number(const char *text)
{
    if (text == NULL || !isdigit((unsigned char)*text))
        return UNSTATED;
    char *end = NULL;
    int64_t number = min64(strtoll(text, &end, 10), RATE_AMOUNT_MAX);
    if (*end == '.') {
        end += 1 + strspn(end + 1, "0");
        number += isdigit((unsigned char)*end) != 0;
        end += strspn(end, "0123456789");
    }
    return *end == '\0' ? number : UNSTATED;
}

static int64_t from_seconds(int64_t seconds)
{
    return seconds < 0 ? UNSTATED : min64(seconds * SECOND, DURATION_MAX);
}

static int64_t read_date(const char *text)
{
    const int64_t seconds = text != NULL ? curl_getdate(text, NULL) : UNSTATED;
    return seconds < 0 ? UNSTATED : multiply_divide(seconds, SECOND, 1).whole;
}

/* Date is rounded down, so a wait that is measured from it is never too short. */
static int64_t time_until(const struct reader *reader, int64_t wall, bool by_our_clock)
{
    const bool by_date = !by_our_clock && reader->date != UNSTATED;
    const int64_t now = by_date ? reader->date : reader->outcome->answered.wall - CLOCK_SLACK;
    return min64(max64(wall - now, 0), DURATION_MAX);
}

/* Date is rounded down, and lighttpd also looks at its clock only once a second. */
static int64_t most_date_lag(struct reader *reader)
{
    const char *server = header(reader, "Server", 0);
    return server != NULL && string_after(server, "lighttpd") != NULL ? 2 * SECOND : SECOND;
}

static void compare_clocks(struct reader *reader)
{
    struct outcome *outcome = reader->outcome;
    reader->date = read_date(header(reader, "Date", 0));
    outcome->clocks_differ =
        reader->date != UNSTATED &&
        (reader->date > outcome->answered.wall + CLOCK_SLACK ||
         reader->date + most_date_lag(reader) < outcome->sent.wall - CLOCK_SLACK);
}

static int64_t read_retry_after(struct reader *reader)
{
    const char *text = header(reader, "Retry-After", 0);
    if (read_number(text) != UNSTATED)
        return from_seconds(read_number(text));
    const int64_t date = read_date(text);
    return date != UNSTATED ? time_until(reader, date, false) : UNSTATED;
}

/* Like strsep, but it trims, and passes over quoted strings. */
static char *cut(char **rest, char separator)
{
    char *start = *rest;
    if (start == NULL)
        return NULL;
    char *at = start;
    for (bool quoted = false; *at != '\0' && (quoted || *at != separator); at++) {
        if (*at == '"')
            quoted = !quoted;
        else if (*at == '\\' && at[1] != '\0')
            at++;
    }
    *rest = *at != '\0' ? at + 1 : NULL;
    *at = '\0';
    return string_trim(start);
}

/* One of a list such as "api";a=995;w=42. Every parameter that matters is a single letter. */
struct member {
    uint64_t id;
    int64_t by_letter['z' - 'a' + 1];
};

static int64_t parameter(const struct member *member, char letter)
{
    return member->by_letter[letter - 'a'];
}

static struct member read_member(char *text)
{
    const char *name = cut(&text, ';');
    struct member member = {.id = hash_bytes(0, name, strlen(name))};
    for (size_t i = 0; i < COUNT_OF(member.by_letter); i++)
        member.by_letter[i] = UNSTATED;
    for (const char *pair; (pair = cut(&text, ';')) != NULL;) {
        if (pair[0] >= 'a' && pair[0] <= 'z' && pair[1] == '=')
            member.by_letter[pair[0] - 'a'] = read_number(pair + 2);
    }
    return member;
}

static size_t read_list(struct reader *reader, const char *name, struct member members[QUOTAS_MAX])
{
    size_t count = 0;
    for (size_t line = 0; line < QUOTAS_MAX; line++) {
        for (char *rest = header(reader, name, line); rest != NULL && count < QUOTAS_MAX;)
            members[count++] = read_member(cut(&rest, ','));
    }
    return count;
}

/* Earlier drafts have `r` and `t` for `a` and `w`. To send both pairs is fcgilimit's mark. */
static void add_quota(struct outcome *outcome, const struct member *standing,
                      const struct member *policy)
{
    const bool is_current = parameter(standing, 'a') != UNSTATED;
    const int64_t window = policy != NULL ? from_seconds(parameter(policy, 'w')) : UNSTATED;
    const int64_t wait = from_seconds(parameter(standing, is_current ? 'w' : 't'));
    const struct quota quota = {
        .id = standing->id,
        .available = parameter(standing, is_current ? 'a' : 'r'),
        .rises = outcome->answered.now + (wait != UNSTATED ? wait : max64(window, SECOND)),
        .cost = parameter(standing, 'c'),
        .amount = policy != NULL ? parameter(policy, 'q') : UNSTATED,
        .window = window,
        .capacity = UNSTATED,
        .is_fcgilimit = is_current && parameter(standing, 'r') != UNSTATED &&
                        parameter(standing, 'c') != UNSTATED,
    };
    if (quota.available != UNSTATED)
        outcome->quotas[outcome->quota_count++] = quota;
}

static void read_ietf(struct reader *reader)
{
    struct member standings[QUOTAS_MAX];
    struct member policies[QUOTAS_MAX];
    const size_t standing_count = read_list(reader, "RateLimit", standings);
    const size_t policy_count = read_list(reader, "RateLimit-Policy", policies);
    for (size_t i = 0; i < standing_count; i++) {
        size_t match = 0;
        while (match < policy_count && policies[match].id != standings[i].id)
            match++;
        add_quota(reader->outcome, &standings[i], match < policy_count ? &policies[match] : NULL);
    }
}

static int64_t legacy_number(struct reader *reader, const char *field)
{
    const char *name = arena_printf(&reader->arena, "X-RateLimit-%s", field);
    const char *text = header(reader, name, 0);
    return read_number(text != NULL ? text : header(reader, string_after(name, "X-"), 0));
}

static int64_t time_to_reset(const struct reader *reader, int64_t reset)
{
    if (reset < EPOCH_SECONDS_MIN)
        return reset != UNSTATED ? from_seconds(reset) : SECOND;
    const int64_t wall = reset < EPOCH_SECONDS_MIN * SECOND ? reset * SECOND : reset;
    return time_until(reader, wall, reader->trusts_clocks);
}

/*
 * fcgilimit's legacy headers repeat the limit that is nearest to exhaustion, and add two things:
 * a token bucket's burst, and a time that is exact where a fixed window ends.
 */
static void refine(struct outcome *outcome, const struct quota *legacy)
{
    for (size_t i = 0; i < outcome->quota_count; i++) {
        struct quota *quota = &outcome->quotas[i];
        if (!quota->is_fcgilimit || quota->available != legacy->available)
            continue;
        quota->capacity = legacy->capacity;
        if (legacy->rises > quota->rises - SECOND)
            quota->rises = min64(quota->rises, legacy->rises);
    }
}

static void read_legacy(struct reader *reader)
{
    struct outcome *outcome = reader->outcome;
    const int64_t reset = legacy_number(reader, "Reset");
    const struct quota legacy = {
        .available = legacy_number(reader, "Remaining"),
        .rises = outcome->answered.now + time_to_reset(reader, reset),
        .cost = UNSTATED,
        .amount = UNSTATED,
        .window = UNSTATED,
        .capacity = legacy_number(reader, "Limit"),
    };
    if (outcome->quota_count > 0 && reset != UNSTATED)
        refine(outcome, &legacy);
    else if (outcome->quota_count == 0 && legacy.available != UNSTATED)
        outcome->quotas[outcome->quota_count++] = legacy;
}

void advice_read(CURL *curl, bool doubts_clocks, struct outcome *outcome)
{
    struct reader reader = {.curl = curl, .outcome = outcome};
    compare_clocks(&reader);
    reader.trusts_clocks = !doubts_clocks && !outcome->clocks_differ;
    outcome->retry_after = read_retry_after(&reader);
    read_ietf(&reader);
    read_legacy(&reader);
    arena_free(&reader.arena);
}
