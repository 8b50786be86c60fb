/* The one way through for a request: params, decision, then a page of ours or the app. */
#include <stdlib.h>
#include <string.h>

#include "gateway/authorize.h"
#include "gateway/exchange.h"
#include "gateway/forward.h"
#include "report/dashboard.h"
#include "report/metrics.h"
#include "util/log.h"

enum mode { MODE_RESPOND, MODE_AUTH, MODE_REFUSAL, MODE_STATUS, MODE_METRICS, MODE_UNKNOWN };

#define DRAIN_TIME (10 * SECOND)

/* Apache's mod_proxy_fcgi takes no answer before it has been able to send the whole body. */
static void drain(struct exchange *exchange, struct request *request)
{
    if (exchange->is_authorizer)
        return;
    char buffer[16 * 1024];
    request->body.source = (struct body_source){exchange->steps->read, exchange};
    request->body.most = 0;
    const int64_t deadline = clock_boot() + DRAIN_TIME;
    while (request_read(request, buffer, sizeof buffer) > 0 && clock_boot() < deadline) {
    }
}

static void send_text(struct exchange *exchange, struct request *request, struct text *answer)
{
    drain(exchange, request);
    exchange->steps->write(exchange, answer->bytes, answer->size);
    text_free(answer);
}

static void send_page(struct exchange *exchange, struct request *request, struct page page)
{
    struct text answer = {0};
    page_finish(&page, request, &answer);
    send_text(exchange, request, &answer);
}

/* mod_proxy_fcgi ignores Apache's LimitRequestBody, and mod_fcgid only drops what is over it. */
static bool keeps_body_limit(struct request *request)
{
    const char *limit = request_param(request, "FCGILIMIT_MAX_BODY");
    request->body.most = limit != NULL ? strtoll(limit, NULL, 10) : 0;
    return !request_is_too_large(request) &&
           (request_param(request, "FCGILIMIT_HAD_BODY") == NULL || request_has_body(request));
}

static void respond(const struct limiter *limiter, struct exchange *exchange,
                    struct request *request)
{
    struct decision decision;
    request->body.source = (struct body_source){exchange->steps->read, exchange};
    if (!keeps_body_limit(request)) {
        send_page(exchange, request, page_of_error(413, NULL, request));
        return;
    }
    const struct route route = route_find(limiter->config, request, exchange->self);
    request->program = route.script;
    limiter_decide(limiter, request, 0, &decision);
    limiter_admit(&decision);
    limiter_record(&decision);
    if (decision.answer != ANSWER_PASS) {
        send_page(exchange, request, page_of_refusal(&decision, request));
    } else if (clock_boot() - decision.tick > 1 && exchange->steps->is_abandoned(exchange)) {
        limiter_leave(&decision);
        exchange->cut_short = true;
    } else {
        const int failure = forward(exchange, request, &route, &decision);
        if (failure != 0)
            send_page(exchange, request, page_of_error(failure, &decision, request));
    }
}

static void authorize(const struct limiter *limiter, struct exchange *exchange,
                      struct request *request)
{
    struct decision decision;
    struct text logged = {0};
    request->program = "";
    log_copy_to(&logged);
    authorize_decide(limiter, request, &decision);
    log_copy_to(NULL);
    const bool passes = decision.answer == ANSWER_PASS;
    struct page page = passes ? authorize_pass(&decision) : page_of_refusal(&decision, request);
    if (!passes && !exchange->is_authorizer)
        authorize_pack(&page, request, text_string(&logged));
    text_free(&logged);
    send_page(exchange, request, page);
}

static void hand_back_refusal(struct exchange *exchange, struct request *request)
{
    struct text answer = {0};
    if (authorize_unpack(request, &answer))
        send_text(exchange, request, &answer);
    else
        send_page(exchange, request, page_of_error(403, NULL, request));
}

static struct page report_page(const struct limiter *limiter, const struct request *request,
                               enum mode mode)
{
    if (!string_is(request->method, "GET") && !string_is(request->method, "HEAD")) {
        struct page page = page_of_error(405, NULL, request);
        header_add(&page.headers, "Allow", "GET, HEAD");
        return page;
    }
    /* A rule of the site's own can take away the password that a snippet set. */
    if (request_param(request, "FCGILIMIT_NEEDS_LOGIN") && !request_param(request, "AUTH_TYPE")) {
        log_line("answered 403: the web server asked for no password for the status pages");
        return page_of_error(403, NULL, request);
    }
    struct page page = {.status = 200};
    if (mode == MODE_METRICS) {
        page.type = "text/plain; version=0.0.4; charset=utf-8";
        metrics_write(&page.body, limiter, request->arena);
    } else {
        page.type = "text/html; charset=utf-8";
        header_add(&page.headers, "Content-Security-Policy",
                   "default-src 'none'; style-src 'unsafe-inline'; img-src data:");
        dashboard_write(&page.body, limiter, request->arena);
    }
    return page;
}

/* A client's headers all arrive as HTTP_*, so only the server can set this param. */
static enum mode mode_of(const struct exchange *exchange)
{
    static const char *const names[] = {"", "auth", "refusal", "status", "metrics"};
    const char *name =
        request_param(&(struct request){.params = exchange->params}, "FCGILIMIT_MODE");
    if (exchange->is_authorizer)
        return MODE_AUTH;
    enum mode mode = MODE_RESPOND;
    while (name != NULL && mode < MODE_UNKNOWN && !string_is(name, names[mode]))
        mode++;
    return mode;
}

void gateway_handle(const struct limiter *limiter, struct exchange *exchange)
{
    struct arena arena = {0};
    struct request request;
    const enum mode mode = mode_of(exchange);
    request_init(&request, &arena, exchange->params, mode == MODE_AUTH);
    if (mode == MODE_RESPOND) {
        respond(limiter, exchange, &request);
    } else if (mode == MODE_AUTH) {
        authorize(limiter, exchange, &request);
    } else if (mode == MODE_REFUSAL) {
        hand_back_refusal(exchange, &request);
    } else if (mode != MODE_UNKNOWN) {
        send_page(exchange, &request, report_page(limiter, &request, mode));
    } else {
        log_line("answered 500: FCGILIMIT_MODE must be auth, refusal, status or metrics");
        send_page(exchange, &request, page_of_error(500, NULL, &request));
    }
    exchange->body_was_read = request.body.ended && !request.body.broken;
    arena_free(&arena);
}

void gateway_fail(struct exchange *exchange, int status)
{
    struct arena arena = {0};
    struct request request;
    request_init(&request, &arena, exchange->params, false);
    send_page(exchange, &request, page_of_error(status, NULL, &request));
    arena_free(&arena);
}
