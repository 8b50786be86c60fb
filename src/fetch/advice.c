/* What an answer's headers say about waiting. */
#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "config/value.h"
#include "fetch/forecast.h"
#include "util/number.h"

/* A Reset below this, a day in 2001, is a delay. From a thousand times this it is milliseconds. */
static constexpr int64_t EPOCH_SECONDS_MIN = 1'000'000'000;

struct answer_head {
    CURL *curl;
    struct arena arena;
    struct attempt *attempt;
    int64_t date; /* or UNSTATED */
    bool trusts_clocks;
};

/* A copy, or nullptr. */
static char *header(struct answer_head *head, const char *name, size_t index)
{
    struct curl_header *found = nullptr;
    if (curl_easy_header(head->curl, name, index, CURLH_HEADER, -1, &found) != CURLHE_OK)
        return nullptr;
    return arena_string(&head->arena, found->value);
}

/* A fraction, which some servers send, is rounded up. */
static int64_t read_number(const char *text)
{
    if (text == nullptr || !isdigit((unsigned char)*text))
        return UNSTATED;
    char *end = nullptr;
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
    const int64_t seconds = text != nullptr ? curl_getdate(text, nullptr) : UNSTATED;
    return seconds < 0 ? UNSTATED : multiply_divide(seconds, SECOND, 1).whole;
}

/* Date is rounded down, so a wait that is measured from it is never too short. */
static int64_t time_until(const struct answer_head *head, int64_t wall, bool by_our_clock)
{
    const bool by_date = !by_our_clock && head->date != UNSTATED;
    const int64_t now = by_date ? head->date : head->attempt->answered.wall - CLOCK_SLACK;
    return min64(max64(wall - now, 0), DURATION_MAX);
}

static bool do_clocks_differ(struct answer_head *head)
{
    /* Date is rounded down, and lighttpd also looks at its clock only once a second. */
    const char *server = header(head, "Server", 0);
    const int64_t lag = server != nullptr && string_after(server, "lighttpd") ? 2 * SECOND : SECOND;
    return head->date != UNSTATED && (head->date > head->attempt->answered.wall + CLOCK_SLACK ||
                                      head->date + lag < head->attempt->sent.wall - CLOCK_SLACK);
}

static int64_t read_retry_after(struct answer_head *head)
{
    const char *text = header(head, "Retry-After", 0);
    if (read_number(text) != UNSTATED)
        return from_seconds(read_number(text));
    const int64_t date = read_date(text);
    return date != UNSTATED ? time_until(head, date, false) : UNSTATED;
}

/* Like strsep, but it trims, and passes over quoted strings. */
static char *cut(char **rest, char separator)
{
    char *start = *rest;
    if (start == nullptr)
        return nullptr;
    char *at = start;
    for (bool quoted = false; *at != '\0' && (quoted || *at != separator); at++) {
        if (*at == '"')
            quoted = !quoted;
        else if (*at == '\\' && at[1] != '\0')
            at++;
    }
    *rest = *at != '\0' ? at + 1 : nullptr;
    *at = '\0';
    return string_trim(start);
}

/* One of a list such as "api";a=995;w=42. Every parameter that matters is a single letter. */
struct list_member {
    uint64_t id;
    int64_t by_letter['z' - 'a' + 1];
};

static int64_t parameter(const struct list_member *member, char letter)
{
    assert(letter >= 'a' && letter <= 'z');
    return member == nullptr ? UNSTATED : member->by_letter[letter - 'a'];
}

static struct list_member read_member(char *text)
{
    const char *name = cut(&text, ';');
    struct list_member member = {.id = hash_bytes(0, name, strlen(name))};
    for (size_t i = 0; i < COUNT_OF(member.by_letter); i++)
        member.by_letter[i] = UNSTATED;
    for (const char *pair; (pair = cut(&text, ';')) != nullptr;) {
        if (pair[0] >= 'a' && pair[0] <= 'z' && pair[1] == '=')
            member.by_letter[pair[0] - 'a'] = read_number(pair + 2);
    }
    return member;
}

static size_t read_list(struct answer_head *head, const char *name,
                        struct list_member members[QUOTAS_MAX])
{
    size_t count = 0;
    for (size_t line = 0; line < QUOTAS_MAX; line++) {
        for (char *rest = header(head, name, line); rest != nullptr && count < QUOTAS_MAX;)
            members[count++] = read_member(cut(&rest, ','));
    }
    return count;
}

/* Earlier drafts have `r` and `t` for `a` and `w`. To send both pairs is fcgilimit's mark. */
static void add_quota(struct attempt *attempt, const struct list_member *balance,
                      const struct list_member *policy)
{
    const bool is_current = parameter(balance, 'a') != UNSTATED;
    const int64_t window = from_seconds(parameter(policy, 'w'));
    const int64_t wait = from_seconds(parameter(balance, is_current ? 'w' : 't'));
    const struct quota quota = {
        .id = balance->id,
        .available = parameter(balance, is_current ? 'a' : 'r'),
        .rises = attempt->answered.now + (wait != UNSTATED ? wait : max64(window, SECOND)),
        .cost = parameter(balance, 'c'),
        .amount = parameter(policy, 'q'),
        .window = window,
        .capacity = UNSTATED,
        .is_fcgilimit = is_current && parameter(balance, 'r') != UNSTATED &&
                        parameter(balance, 'c') != UNSTATED,
    };
    assert(attempt->quota_count < QUOTAS_MAX);
    if (quota.available != UNSTATED)
        attempt->quotas[attempt->quota_count++] = quota;
}

static void read_ietf(struct answer_head *head)
{
    struct list_member balances[QUOTAS_MAX];
    struct list_member policies[QUOTAS_MAX];
    const size_t balance_count = read_list(head, "RateLimit", balances);
    const size_t policy_count = read_list(head, "RateLimit-Policy", policies);
    for (size_t i = 0; i < balance_count; i++) {
        size_t match = 0;
        while (match < policy_count && policies[match].id != balances[i].id)
            match++;
        add_quota(head->attempt, &balances[i], match < policy_count ? &policies[match] : nullptr);
    }
}

static int64_t legacy_number(struct answer_head *head, const char *field)
{
    const char *name = arena_printf(&head->arena, "X-RateLimit-%s", field);
    const char *text = header(head, name, 0);
    return read_number(text != nullptr ? text : header(head, string_after(name, "X-"), 0));
}

static int64_t time_to_reset(const struct answer_head *head, int64_t reset)
{
    if (reset < EPOCH_SECONDS_MIN)
        return reset != UNSTATED ? from_seconds(reset) : SECOND;
    const int64_t wall = reset < EPOCH_SECONDS_MIN * SECOND ? reset * SECOND : reset;
    return time_until(head, wall, head->trusts_clocks);
}

/*
 * fcgilimit's legacy headers repeat the limit that is nearest to exhaustion, and add two things:
 * a token bucket's burst, and a time that is exact where a fixed window ends.
 */
static void refine(struct attempt *attempt, const struct quota *legacy)
{
    for (size_t i = 0; i < attempt->quota_count; i++) {
        struct quota *quota = &attempt->quotas[i];
        if (!quota->is_fcgilimit || quota->available != legacy->available)
            continue;
        quota->capacity = legacy->capacity;
        if (legacy->rises > quota->rises - SECOND)
            quota->rises = min64(quota->rises, legacy->rises);
    }
}

static void read_legacy(struct answer_head *head)
{
    struct attempt *attempt = head->attempt;
    const int64_t reset = legacy_number(head, "Reset");
    const struct quota legacy = {
        .available = legacy_number(head, "Remaining"),
        .rises = attempt->answered.now + time_to_reset(head, reset),
        .cost = UNSTATED,
        .amount = UNSTATED,
        .window = UNSTATED,
        .capacity = legacy_number(head, "Limit"),
    };
    if (attempt->quota_count > 0 && reset != UNSTATED)
        refine(attempt, &legacy);
    else if (attempt->quota_count == 0 && legacy.available != UNSTATED)
        attempt->quotas[attempt->quota_count++] = legacy;
}

void attempt_read_advice(struct attempt *attempt, CURL *curl, bool doubts_clocks)
{
    struct answer_head head = {.curl = curl, .attempt = attempt};
    head.date = read_date(header(&head, "Date", 0));
    attempt->clocks_differ = do_clocks_differ(&head);
    head.trusts_clocks = !doubts_clocks && !attempt->clocks_differ;
    attempt->retry_after = read_retry_after(&head);
    read_ietf(&head);
    read_legacy(&head);
    arena_free(&head.arena);
}
