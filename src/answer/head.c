#include "answer/head.h"

#include <string.h>

#include "client/cookie.h"
#include "util/number.h"

void header_add(struct text *head, const char *name, const char *value)
{
    text_put(head, name);
    text_put(head, ": ");
    text_put(head, value);
    text_put(head, "\r\n");
}

static void add_number(struct text *head, const char *prefix, int64_t value)
{
    text_put(head, prefix);
    text_number(head, value);
}

void header_add_number(struct text *head, const char *name, int64_t value)
{
    text_put(head, name);
    add_number(head, ": ", value);
    text_put(head, "\r\n");
}

void status_add(struct text *head, int status, const char *reason)
{
    add_number(head, "Status: ", status);
    if (*reason != '\0')
        text_put(head, " ");
    text_put(head, reason);
    text_put(head, "\r\n");
}

int64_t policy_quota(const struct decision *decision, const struct reading *reading,
                     int64_t *window)
{
    *window = 0;
    if (reading_lacked_slot(reading))
        return reading->quota->slots;
    /* The header has only whole seconds, so 10 per 500 ms is told as 20 per second. */
    const int64_t length = rate_window_at(&reading->quota->rate, decision->at.wall);
    *window = divide_up(length, SECOND);
    return min64(multiply_divide(reading->quota->rate.amount, *window * SECOND, length).whole,
                 RATE_AMOUNT_MAX);
}

static void add_policy(struct text *head, const struct decision *decision,
                       const struct reading *reading)
{
    int64_t window = 0;
    add_number(head, ";q=", policy_quota(decision, reading, &window));
    if (reading_lacked_slot(reading)) {
        text_put(head, ";qu=\"concurrent-requests\"");
        return;
    }
    if (reading->quota->limit->unit == UNIT_BYTES)
        text_put(head, ";qu=\"content-bytes\"");
    add_number(head, ";w=", window);
    if (reading->quota->limit->unit == UNIT_CPU_MS || reading->quota->limit->unit == UNIT_TIME_MS)
        text_printf(head, ";fcgilimit-unit=\"%s\"", unit_names[reading->quota->limit->unit]);
}

/* From the moment of the decision. */
static int64_t time_to_more(const struct reading *reading)
{
    const bool waits = reading->refusal != NOT_REFUSED && reading->verdict.retry != RETRY_NEVER;
    return waits ? reading->verdict.retry : reading->balance.rises;
}

/* By draft-ietf-httpapi-ratelimit-headers. `r` and `t` repeat `a` and `w` for its older readers. */
static void add_balance(struct text *head, const struct decision *decision,
                        const struct reading *reading)
{
    const int64_t passed =
        decision->answer == ANSWER_PASS ? store_tick(decision->limiter->store) - decision->tick : 0;
    const int64_t seconds = divide_up(max64(time_to_more(reading) - passed, 0), SECOND);
    add_number(head, ";a=", reading_available(reading));
    add_number(head, ";w=", seconds);
    add_number(head, ";c=", reading->cost);
    add_number(head, ";r=", reading_available(reading));
    add_number(head, ";t=", seconds);
}

static void add_list(struct text *head, const char *name, const struct decision *decision,
                     void (*add)(struct text *, const struct decision *, const struct reading *))
{
    const size_t start = head->size;
    for (size_t i = 0; i < decision->rulings.count; i++) {
        const struct reading *reading = ruling_reading(&decision->rulings.items[i]);
        if (!reading_is_shown(reading))
            continue;
        text_put(head, head->size == start ? name : ", \"");
        text_put(head, reading->quota->limit->name);
        text_put(head, "\"");
        add(head, decision, reading);
    }
    if (head->size > start)
        text_put(head, "\r\n");
}

static void add_legacy(struct text *head, const struct decision *decision)
{
    const struct reading *reading = decision_tightest(decision);
    if (reading == nullptr || !reading_is_shown(reading))
        return;
    /* A slot is refused after its wait, so the time counts from now. */
    const int64_t from = reading->refusal == REFUSED_BUSY ? clock_wall() : decision->at.wall;
    header_add_number(head, "X-RateLimit-Limit", reading_capacity(reading));
    header_add_number(head, "X-RateLimit-Remaining", reading_available(reading));
    header_add_number(head, "X-RateLimit-Reset", divide_up(from + time_to_more(reading), SECOND));
}

void quota_headers(struct text *head, const struct decision *decision,
                   const struct response *response)
{
    const unsigned styles = decision->limiter->config->server.headers;
    /* A client that is told it has nothing left may not follow a redirect. */
    const bool redirects = response != nullptr && response->status / 100 == 3;
    if ((styles & HEADERS_IETF) && !redirects) {
        add_list(head, "RateLimit-Policy: \"", decision, add_policy);
        add_list(head, "RateLimit: \"", decision, add_balance);
    }
    /* These are no lists, so an app's own cannot have ours beside them. */
    if ((styles & HEADERS_LEGACY) &&
        (response == nullptr || response_header(response, "X-RateLimit-Remaining") == nullptr))
        add_legacy(head, decision);
    if (decision->answer != ANSWER_PASS && decision_retry_seconds(decision) > 0)
        header_add_number(head, "Retry-After", decision_retry_seconds(decision));
}

/* One client's cookie must not be cached for the next. The app's other directives stay. */
static void add_private_cache_control(struct text *head, struct arena *arena,
                                      const struct response *response)
{
    text_put(head, "Cache-Control: private");
    for (size_t i = 0; i < response->headers.count; i++) {
        if (!string_is(response->headers.items[i].name, "Cache-Control"))
            continue;
        char *rest = arena_string(arena, response->headers.items[i].value);
        for (char *directive; (directive = strsep(&rest, ",")) != nullptr;) {
            directive = string_trim(directive);
            if (*directive != '\0' && !string_is(directive, "public") &&
                !string_after(directive, "private") && !string_after(directive, "s-maxage"))
                text_printf(head, ", %s", directive);
        }
    }
    text_put(head, "\r\n");
}

/* With no status a server can also answer a conditional or a range request by itself. */
static void write_status(struct text *head, const struct request *request,
                         const struct response *response, bool server_redirects)
{
    const char *location = response_header(response, "Location");
    /* mod_cgi redirects even for "Status: 200", and mod_proxy_fcgi never does. */
    if (location != nullptr && response->status == 200 && !server_redirects &&
        request_server(request) == SERVER_APACHE)
        status_add(head, 302, "Found");
    else if (response->status_given || (location != nullptr && !server_redirects))
        status_add(head, response->status, response->reason);
}

struct text head_of_response(const struct decision *decision, struct request *request,
                             const struct response *response, bool server_redirects)
{
    struct text head = {};
    write_status(&head, request, response, server_redirects);
    const struct strings cookies = cookies_to_set(
        decision->limiter->config, decision->limiter->store, &decision->client, request, response);
    if (cookies.count > 0)
        add_private_cache_control(&head, request->arena, response);
    for (size_t i = 0; i < response->headers.count; i++) {
        const char *name = response->headers.items[i].name;
        if (!string_is(name, COST_HEADER) &&
            (cookies.count == 0 || !string_is(name, "Cache-Control")))
            header_add(&head, name, response->headers.items[i].value);
    }
    for (size_t i = 0; i < cookies.count; i++)
        header_add(&head, "Set-Cookie", cookies.items[i]);
    quota_headers(&head, decision, response);
    if (head.size == 0)
        status_add(&head, response->status, response->reason);
    text_put(&head, "\r\n");
    return head;
}
