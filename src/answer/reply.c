#include "answer/reply.h"

#include <inttypes.h>
#include <time.h>

#include "answer/button.h"
#include "answer/head.h"
#include "answer/reload.h"
#include "client/cookie.h"
#include "config/describe.h"
#include "config/template.h"
#include "request/accept.h"
#include "util/json.h"
#include "util/number.h"

#define PROBLEM_TYPES "https://iana.org/assignments/http-problem-types#"

/* Templates, as `refusal_html` is one. Our pages start with the first. */
static const char problem_html[] = {
#embed "problem.html" suffix(, 0)
};
static const char problem_time_html[] = {
#embed "problem_time.html" suffix(, 0)
};
static const char problem_docs_html[] = {
#embed "problem_docs.html" suffix(, 0)
};
/*
 * At a URL with a fragment, a refresh only scrolls, and location.reload() stays at the top of the
 * new page. So this script goes there afresh, from the same URL with a "?" or "&" after it.
 */
static const char reload_html[] = {
#embed "reload.html" suffix(, 0)
};

/* All that a body tells, whatever its format. */
struct problem {
    int status;
    const char *type;
    const char *title;
    const char *detail;
    const struct server_settings *server; /* for its templates and docs_url */
    const struct decision *refusal;       /* if a limit refused; else nullptr */
    int64_t limit;                        /* the refuser's quota, and its window in seconds */
    int64_t window;
    int64_t retry_after;              /* 0 if no retry would pass */
    const char *advice;               /* for a person, or nullptr */
    bool reloads;                     /* the page, by itself */
    const struct request *button_for; /* or nullptr for no button */
};

static const char *status_reason(int status)
{
    static const char *const reasons[] = {
        [200] = "OK",
        [303] = "See Other",
        [400] = "Bad Request",
        [403] = "Forbidden",
        [404] = "Not Found",
        [405] = "Method Not Allowed",
        [408] = "Request Timeout",
        [413] = "Content Too Large",
        [429] = "Too Many Requests",
        [431] = "Request Header Fields Too Large",
        [500] = "Internal Server Error",
        [502] = "Bad Gateway",
        [503] = "Service Unavailable",
        [504] = "Gateway Timeout",
    };
    return (size_t)status < COUNT_OF(reasons) && reasons[status] != nullptr ? reasons[status] : "";
}

int refusal_status(const struct decision *decision)
{
    const struct reading *reading = decision->refuser;
    if (decision->answer == ANSWER_BANNED)
        return 403;
    if (reading->refusal == REFUSED_STORE)
        return 503;
    if (reading->quota->limit->status != 0)
        return reading->quota->limit->status;
    if (decision->overflows)
        return 503;
    return reading->quota->rate.amount == 0 ? 403 : 429;
}

static const char *refusal_cause(const struct decision *decision)
{
    const struct reading *reading = decision->refuser;
    struct arena *arena = decision->arena;
    if (decision->answer == ANSWER_BANNED)
        return "Your address is banned from this site.";
    if (reading->refusal == REFUSED_STORE)
        return "The rate limiter is out of order.";
    if (decision->overflows)
        return "This site is busy.";
    if (reading->refusal == REFUSED_BUSY)
        return "Too many requests are running or waiting.";
    if (reading->quota->rate.amount == 0)
        return "This request is not allowed.";
    if (reading->refusal == REFUSED_BAN)
        return "Banned for a while, after too many refused requests.";
    const char *rate = describe_rate(arena, &reading->quota->rate, reading->quota->limit->unit);
    if (decision->retry == RETRY_NEVER)
        return arena_printf(arena, "Limited to %s. This request costs %s, so it can never fit.",
                            rate, describe_number(arena, reading->cost));
    const bool for_all = limit_counts_per(reading->quota->limit, PER_ALL);
    return arena_printf(arena, "Limited to %s%s.", rate,
                        for_all ? ", for all visitors together" : "");
}

const char *refusal_detail(const struct decision *decision)
{
    const char *cause = refusal_cause(decision);
    if (decision->retry == RETRY_NEVER)
        return cause;
    return arena_printf(decision->arena, "%s Try again in %s.", cause,
                        describe_wait(decision->arena, decision_retry_seconds(decision) * SECOND));
}

static struct problem problem_of(const struct decision *decision)
{
    struct problem problem = {
        .status = refusal_status(decision),
        .type = PROBLEM_TYPES "quota-exceeded",
        .title = "Too many requests",
        .detail = refusal_detail(decision),
        .server = &decision->limiter->config->server,
        .retry_after = max64(decision_retry_seconds(decision), 0),
    };
    if (problem.status == 503) {
        problem.type = PROBLEM_TYPES "temporary-reduced-capacity";
        problem.title = "Service unavailable";
    } else if (problem.status == 403) {
        problem.title = "Forbidden";
    }
    if (decision->answer == ANSWER_BANNED || decision->refuser->refusal == REFUSED_BAN)
        problem.type = PROBLEM_TYPES "abnormal-usage-detected";
    if (decision->refuser != nullptr && decision->refuser->refusal != REFUSED_STORE) {
        problem.refusal = decision;
        problem.limit = policy_quota(decision, decision->refuser, &problem.window);
    }
    return problem;
}

static struct text json_of(const struct problem *problem)
{
    struct json json = json_begin();
    json_string(&json, "type", problem->type);
    json_string(&json, "title", problem->title);
    json_integer(&json, "status", problem->status);
    json_string(&json, "detail", problem->detail);
    if (problem->refusal != nullptr) {
        json_open_array(&json, "violated-policies");
        for (size_t i = 0; i < problem->refusal->rulings.count; i++) {
            if (ruling_refuses(&problem->refusal->rulings.items[i]))
                json_string(&json, nullptr, problem->refusal->rulings.items[i].limit->name);
        }
        json_close(&json);
        json_integer(&json, "limit", problem->limit);
    }
    if (problem->window > 0)
        json_integer(&json, "window", problem->window);
    if (problem->retry_after > 0)
        json_integer(&json, "retry_after", problem->retry_after);
    if (problem->server->docs_url != nullptr)
        json_string(&json, "docs", problem->server->docs_url);
    return json_finish(&json);
}

static const char *retry_time(struct arena *arena, const struct problem *problem)
{
    const time_t at = divide_up(clock_wall(), SECOND) + problem->retry_after;
    struct tm parts;
    char words[sizeof "2000-01-01 00:00:00 UTC"];
    if (problem->retry_after == 0 || gmtime_r(&at, &parts) == nullptr ||
        strftime(words, sizeof words, "%F %T UTC", &parts) == 0)
        return "";
    return arena_string(arena, words);
}

static void write_template(struct text *body, const struct problem *problem, const char *template,
                           void (*escape)(struct text *, const char *))
{
    struct arena arena = {};
    const char *const values[PLACEHOLDERS] = {
        [PLACE_STATUS] = arena_printf(&arena, "%d", problem->status),
        [PLACE_TYPE] = problem->type,
        [PLACE_TITLE] = problem->title,
        [PLACE_DETAIL] = problem->detail,
        [PLACE_POLICY] = problem->refusal ? problem->refusal->refuser->quota->limit->name : "",
        [PLACE_LIMIT] = arena_printf(&arena, "%" PRId64, problem->limit),
        [PLACE_WINDOW] = arena_printf(&arena, "%" PRId64, problem->window),
        [PLACE_RETRY_AFTER] = arena_printf(&arena, "%" PRId64, problem->retry_after),
        [PLACE_DOCS_URL] = problem->server->docs_url != nullptr ? problem->server->docs_url : "",
        [PLACE_RETRY_AT] = retry_time(&arena, problem),
        [PLACE_ADVICE] = problem->advice != nullptr ? problem->advice : "",
    };
    template_fill(body, template, values, escape);
    arena_free(&arena);
}

static void write_paragraph(struct text *page, const char *words)
{
    text_put(page, "<p>");
    text_html(page, words);
    text_put(page, "\n");
}

/* `head` and `title` are HTML. */
static void begin_page(struct text *page, const char *title, const char *head)
{
    template_fill(page, problem_html, (const char *[PLACEHOLDERS]){[PLACE_TITLE] = title},
                  text_put);
    text_printf(page, "%s<h1>%s</h1>\n", head, title);
}

static void write_docs_link(struct text *page, const struct server_settings *server)
{
    if (server->docs_url != nullptr)
        template_fill(page, problem_docs_html,
                      (const char *[PLACEHOLDERS]){[PLACE_DOCS_URL] = server->docs_url}, text_html);
}

/* Nobody knows when a slot will be free. */
static bool is_guess(const struct problem *problem)
{
    return problem->refusal != nullptr && problem->refusal->refuser->refusal == REFUSED_BUSY;
}

static void write_html(struct text *page, const struct problem *problem)
{
    if (problem->server->refusal_html != nullptr) {
        write_template(page, problem, problem->server->refusal_html, text_html);
    } else {
        begin_page(page, problem->title, "");
        write_paragraph(page, problem->detail);
        if (problem->retry_after > 0 && !is_guess(problem))
            write_template(page, problem, problem_time_html, text_html);
        if (problem->advice != nullptr)
            write_paragraph(page, problem->advice);
        if (problem->button_for != nullptr)
            button_write(page, problem->button_for, nullptr);
        write_docs_link(page, problem->server);
    }
    if (problem->reloads)
        text_put(page, reload_html);
}

static void write_body(struct reply *reply, const struct problem *problem, enum format format)
{
    const struct server_settings *server = problem->server;
    reply->status = problem->status;
    if (format == FORMAT_TEXT) {
        reply->type = "text/plain; charset=utf-8";
        text_printf(&reply->body, "%s. %s\n", problem->title, problem->detail);
        if (server->docs_url != nullptr)
            text_printf(&reply->body, "See %s\n", server->docs_url);
    } else if (format == FORMAT_HTML) {
        reply->type = "text/html; charset=utf-8";
        write_html(&reply->body, problem);
    } else if (server->refusal_json != nullptr) {
        reply->type = "application/json";
        write_template(&reply->body, problem, server->refusal_json, text_json);
    } else {
        reply->type = "application/problem+json";
        reply->body = json_of(problem);
    }
}

static const char *advice_on(const struct problem *problem, const struct request *request,
                             enum reload reload)
{
    static const char *const advice[] = {
        [RELOAD_YES] = "You may not have to wait: this page will try once more in a moment.",
        [RELOAD_NO_COOKIE] = "Cookies seem to be off in your browser. Allow them for this site "
                             "and reload the page, and you may not have to wait.",
        [RELOAD_OTHER_ADDRESS] =
            "Your network address has changed since your last request, and this site's cookie "
            "works from only one. If a VPN or a proxy keeps changing it, turn that off and reload "
            "the page, and you may not have to wait.",
        [RELOAD_ENOUGH] = "This page has stopped reloading. If cookies are off in your browser, "
                          "allow them for this site and reload it, and you may not have to wait.",
    };
    if (!string_is(request->method, "POST"))
        return advice[reload];
    if (problem->retry_after == 0)
        return "Your form was not sent. Go back to it to copy what you wrote.";
    return "Your form was not sent, but your browser still has what you wrote. Keep this tab "
           "open, reload it when the wait is over, and agree to send the form again.";
}

static void offer_cookies(struct reply *reply, const struct decision *decision,
                          struct request *request)
{
    const struct strings cookies = cookies_to_set(
        decision->limiter->config, decision->limiter->store, &decision->client, request, nullptr);
    for (size_t i = 0; i < cookies.count; i++)
        header_add(&reply->headers, "Set-Cookie", cookies.items[i]);
    reply->is_private = cookies.count > 0;
}

struct reply reply_of_refusal(const struct decision *decision, struct request *request)
{
    struct reply reply = {};
    struct problem problem = problem_of(decision);
    const enum format format = accept_format(request);
    quota_headers(&reply.headers, decision, nullptr);
    if (format == FORMAT_HTML) {
        if (decision->answer == ANSWER_REFUSE)
            offer_cookies(&reply, decision, request);
        const enum reload reload = reload_of_refusal(decision, request);
        problem.advice = advice_on(&problem, request, reload);
        problem.reloads = reload == RELOAD_YES;
        /* When we only decide, we see no bodies, and a press would go to the app. */
        if (problem.reloads && request->body.source.read != nullptr)
            problem.button_for = request;
    }
    if (problem.reloads)
        header_add(&reply.headers, "Refresh", "1");
    write_body(&reply, &problem, format);
    return reply;
}

struct reply reply_of_waiting(const struct decision *decision, struct request *request)
{
    static const char *const advice[] = {
        [RELOAD_YES] = "This page will keep trying. To go ahead of the crowd, press the button.",
        [RELOAD_NO_COOKIE] = "Cookies seem to be off in your browser, so this page has stopped "
                             "trying. Press the button to get the page that you asked for. If you "
                             "allow cookies for this site, one press is enough for all its pages.",
        [RELOAD_ENOUGH] = "This page has stopped trying by itself. Press the button to go ahead "
                          "of the crowd, or come back in a few minutes.",
    };
    const struct store *store = decision->limiter->store;
    struct reply reply = {.status = refusal_status(decision), .type = "text/html; charset=utf-8"};
    quota_headers(&reply.headers, decision, nullptr);
    const char *cookie = nullptr;
    const enum reload reload = reload_of_waiting_page(store, request, &cookie);
    if (cookie != nullptr)
        header_add(&reply.headers, "Set-Cookie", cookie);
    offer_cookies(&reply, decision, request);
    reply.is_private = true;

    const bool reloads = reload == RELOAD_YES;
    begin_page(&reply.body, "This site is busy",
               reloads ? "<meta http-equiv=\"refresh\" content=\"2\">\n" : "");
    write_paragraph(&reply.body, "It has more requests for pages like this one than it can serve.");
    write_paragraph(&reply.body, advice[reload]);
    button_write(&reply.body, request, visitor_ticket(store, request));
    write_docs_link(&reply.body, &decision->limiter->config->server);
    if (reloads)
        text_put(&reply.body, reload_html);
    return reply;
}

struct reply reply_of_error(int status, const struct decision *decision,
                            const struct request *request)
{
    static const struct server_settings no_settings;
    struct reply reply = {};
    const struct problem problem = {
        .status = status,
        .type = "about:blank",
        .title = status_reason(status),
        .detail = status == 413 ? "The request's body is larger than this site accepts."
                  : status == 408
                      ? "The request's body came too slowly."
                      : "The request could not be served. The server's error log says why.",
        .server = &no_settings,
    };
    if (decision != nullptr)
        quota_headers(&reply.headers, decision, nullptr);
    write_body(&reply, &problem, accept_format(request));
    return reply;
}

void reply_finish(struct reply *reply, const struct request *request, struct text *out)
{
    status_add(out, reply->status, status_reason(reply->status));
    text_put(out, text_string(&reply->headers));
    header_add(out, "Cache-Control", reply->is_private ? "no-store, private" : "no-store");
    if (reply->is_private) /* nginx heeds this even where it is told to ignore the last */
        header_add(out, "X-Accel-Expires", "0");
    if (reply->type != nullptr)
        header_add(out, "Content-Type", reply->type);
    header_add_number(out, "Content-Length", (int64_t)reply->body.size);
    text_put(out, "\r\n");
    if (!string_is(request->method, "HEAD"))
        text_add(out, text_string(&reply->body), reply->body.size);
    text_free(&reply->headers);
    text_free(&reply->body);
}
