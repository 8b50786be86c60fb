#include "answer/reply.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "answer/head.h"
#include "client/cookie.h"
#include "config/describe.h"
#include "config/template.h"
#include "util/json.h"
#include "util/number.h"

#define PROBLEM_TYPES "https://iana.org/assignments/http-problem-types#"

/* Templates, as `refusal_html` is one. The last two are added to the first where they apply. */
static const char problem_html[] = {
#embed "problem.html" suffix(, 0)
};
static const char problem_reload_html[] = {
#embed "problem_reload.html" suffix(, 0)
};
static const char problem_docs_html[] = {
#embed "problem_docs.html" suffix(, 0)
};

enum format { FORMAT_JSON, FORMAT_HTML, FORMAT_TEXT };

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
    int64_t retry_after; /* 0 if no retry would pass */
    bool reloads;        /* the page, by itself */
};

static const char *status_reason(int status)
{
    static const char *const reasons[] = {
        [200] = "OK",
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

/* The weight that Accept gives to the first media type that holds `word`; 0 if none does. */
static double weight_of(const char *accept, const char *word)
{
    const char *at = strcasestr(accept, word);
    if (at == nullptr)
        return 0;
    const char *weight = memmem(at, strcspn(at, ","), "q=", 2);
    /* Of equals, the one named first. */
    return (weight != nullptr ? strtod(weight + 2, nullptr) : 1) - (double)(at - accept) * 1e-9;
}

static enum format choose_format(const struct request *request)
{
    const char *agent = request_param(request, "HTTP_USER_AGENT");
    if (agent != nullptr && (string_after(agent, "git/") || string_after(agent, "JGit/")))
        return FORMAT_TEXT; /* git shows no other kind */
    const char *accept = request_param(request, "HTTP_ACCEPT");
    if (accept == nullptr)
        return FORMAT_JSON;
    const double json = weight_of(accept, "json");
    const double html = weight_of(accept, "text/html");
    const double text = weight_of(accept, "text/plain");
    if (html > 0 && html > json && html > text)
        return FORMAT_HTML;
    return text > 0 && text > json ? FORMAT_TEXT : FORMAT_JSON;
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
    };
    template_fill(body, template, values, escape);
    arena_free(&arena);
}

static void write_html(struct text *body, const struct problem *problem)
{
    const char *own = problem->server->refusal_html;
    write_template(body, problem, own != nullptr ? own : problem_html, text_html);
    if (own == nullptr && problem->reloads)
        text_put(body, problem_reload_html);
    if (own == nullptr && problem->server->docs_url != nullptr)
        write_template(body, problem, problem_docs_html, text_html);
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

/* A browser that keeps no cookies would reload for ever, so the offer is remembered here. */
static bool may_reload(const struct decision *decision, const struct request *request)
{
    struct store *store = decision->limiter->store;
    const char *agent = request_param(request, "HTTP_USER_AGENT");
    const uint64_t browser = hash_pair(store_hash(store, decision->client.address),
                                       store_hash(store, agent != nullptr ? agent : ""));
    return string_is(request->method, "GET") && decision->refuser->refusal != REFUSED_BAN &&
           recent_count(store->host, RECENT_RELOADS, browser, clock_boot(), MINUTE) == 1;
}

/* Returns whether the page is to reload itself. */
static bool offer_cookies(struct reply *reply, const struct decision *decision,
                          struct request *request)
{
    const struct cookies cookies = cookies_to_set(
        decision->limiter->config, decision->limiter->store, &decision->client, request, nullptr);
    for (size_t i = 0; i < cookies.count; i++)
        header_add(&reply->headers, "Set-Cookie", cookies.items[i]);
    reply->is_private = cookies.count > 0;
    const bool reloads = cookies.is_first && may_reload(decision, request);
    if (reloads)
        header_add(&reply->headers, "Refresh", "1");
    return reloads;
}

struct reply reply_of_refusal(const struct decision *decision, struct request *request)
{
    struct reply reply = {};
    struct problem problem = problem_of(decision);
    const enum format format = choose_format(request);
    quota_headers(&reply.headers, decision, nullptr);
    problem.reloads = format == FORMAT_HTML && decision->answer == ANSWER_REFUSE &&
                      offer_cookies(&reply, decision, request);
    write_body(&reply, &problem, format);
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
    write_body(&reply, &problem, choose_format(request));
    return reply;
}

void reply_finish(struct reply *reply, const struct request *request, struct text *out)
{
    status_add(out, reply->status, status_reason(reply->status));
    text_put(out, text_string(&reply->headers));
    header_add(out, "Cache-Control", reply->is_private ? "no-store, private" : "no-store");
    if (reply->type != nullptr)
        header_add(out, "Content-Type", reply->type);
    header_add_number(out, "Content-Length", (int64_t)reply->body.size);
    text_put(out, "\r\n");
    if (!string_is(request->method, "HEAD"))
        text_add(out, text_string(&reply->body), reply->body.size);
    text_free(&reply->headers);
    text_free(&reply->body);
}
