/* The one way through for a request: params, decision, then a reply of ours or the app. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "answer/button.h"
#include "answer/head.h"
#include "gateway/authorize.h"
#include "gateway/exchange.h"
#include "gateway/forward.h"
#include "gateway/outbox.h"
#include "gateway/upload.h"
#include "limiter/ban.h"
#include "report/overview.h"
#include "util/log.h"
#include "util/number.h"
#include "util/thread.h"

/* With more waiters than this in a worker, their stacks are much of its memory. */
enum { FEW_WAITERS = 64 };

static void linger_as(struct exchange *exchange, const char *client)
{
    exchange->client = exchange->backlog.client = hash_bytes(0, client, strlen(client));
    lingering_end(&exchange->lingerer);
    if (!exchange->has_no_body)
        lingering_begin(&exchange->lingerer, exchange->server_fd, exchange->client);
}

static void send_text(struct exchange *exchange, struct request *request, struct text *answer)
{
    /* Apache's mod_proxy_fcgi takes no answer before it has been able to send the whole body. */
    if (!exchange->is_authorizer)
        upload_drain(exchange, request);
    outbox_put(exchange, answer->bytes, answer->size);
    text_free(answer);
}

static void send_reply(struct exchange *exchange, struct request *request, struct reply reply)
{
    struct text answer = {};
    reply_finish(&reply, request, &answer);
    send_text(exchange, request, &answer);
}

/* mod_proxy_fcgi ignores Apache's LimitRequestBody, and mod_fcgid only drops what is over it. */
static bool keeps_body_limit(struct request *request)
{
    const char *limit = request_param(request, "FCGILIMIT_MAX_BODY");
    request->body.most = limit != nullptr ? strtoll(limit, nullptr, 10) : 0;
    return !request_is_too_large(request) &&
           (request_param(request, "FCGILIMIT_HAD_BODY") == nullptr || request_has_body(request));
}

static bool is_abandoned(void *context)
{
    struct exchange *exchange = context;
    const bool can_listen = exchange->steps->listen != nullptr;
    struct pollfd server = {.fd = exchange->server_fd, .events = can_listen ? POLLIN : 0};
    if (poll(&server, 1, 0) <= 0)
        return false;
    if (can_listen && exchange->steps->listen(exchange) == SERVER_ABORTED)
        return true;
    server.events = 0;
    return poll(&server, 1, 0) > 0;
}

static bool may_get_page(const struct decision *decision, const struct request *request)
{
    const struct client *client = &decision->client;
    return decision->limiter->config->server.waiting_page && client->key == nullptr &&
           client->standing != STANDING_ENGINE && request_wants_page(request) &&
           !request_is_for_robots(request);
}

static struct admission_terms terms_of(struct exchange *exchange, const struct request *request,
                                       const struct route *route, const struct decision *decision)
{
    const enum web_server server = request_server(request);
    const bool is_cgi = route->failure != 0 || route->app->cgi != nullptr;
    return (struct admission_terms){
        .request = request,
        .may_get_page = may_get_page(decision, request),
        .cgi = is_cgi ? route->script : nullptr,
        .fastcgi = is_cgi ? nullptr : route->app->fastcgi,
        .holds_server_worker = server == SERVER_APACHE || exchange->self != nullptr,
        .watch = {is_abandoned, exchange},
    };
}

static void admit_and_forward(struct exchange *exchange, struct app_call call,
                              const struct decision *decision)
{
    struct request *request = call.request;
    const struct admission_terms terms = terms_of(exchange, request, call.route, decision);
    static atomic_int waiters;
    if (++waiters > FEW_WAITERS)
        thread_shrink_stack();
    const struct admission admission = limiter_admit(decision, &terms);
    waiters--;
    limiter_tally(&admission);
    if (admission.decision.answer == ANSWER_REFUSE && admission.decision.overflows &&
        terms.may_get_page) {
        send_reply(exchange, request, reply_of_waiting(&admission.decision, request));
    } else if (admission.decision.answer != ANSWER_PASS) {
        send_reply(exchange, request, reply_of_refusal(&admission.decision, request));
    } else if (admission.was_abandoned ||
               ((admission.waited || decision->delay > 0) && is_abandoned(exchange))) {
        limiter_leave(&admission, 0);
        exchange->cut_short = true;
    } else {
        struct settlement settlement;
        const int failure = forward(exchange, call, &admission, &settlement);
        if (failure != 0)
            send_reply(exchange, request, reply_of_error(failure, &settlement.decision, request));
    }
}

/* A spool that is full is not the client's fault, so that costs it nothing. */
static void refuse_body(struct exchange *exchange, struct request *request,
                        const struct decision *decision, int status)
{
    const struct admission admission = {.decision =
                                            status == 503 ? limiter_cancel(decision) : *decision};
    limiter_tally(&admission);
    send_reply(exchange, request, reply_of_error(status, &admission.decision, request));
}

/* It costs as little as a refusal, so no limit counts it. */
static struct reply answer_press(const struct limiter *limiter, struct request *request,
                                 const char *ticket)
{
    const struct admission admission = {.decision = ban_screen(limiter, request)};
    if (admission.decision.answer != ANSWER_BANNED)
        return reply_of_press(limiter, request, ticket);
    limiter_tally(&admission);
    return reply_of_refusal(&admission.decision, request);
}

static void respond(const struct limiter *limiter, struct exchange *exchange,
                    struct request *request)
{
    upload_open(exchange, request);
    if (!keeps_body_limit(request)) {
        send_reply(exchange, request, reply_of_error(413, nullptr, request));
        return;
    }
    const char *ticket = button_pressed(request);
    if (ticket != nullptr) {
        send_reply(exchange, request, answer_press(limiter, request, ticket));
        return;
    }
    const struct route route = route_find(limiter->config, request, exchange->self);
    request->program = route.script;
    const struct decision decision = limiter_decide(limiter, request, 0);
    linger_as(exchange, decision.client.label);

    struct spool body = {.limiter = limiter, .client = exchange->client};
    int64_t size = 0;
    int failure = 0;
    if (decision.answer == ANSWER_PASS && route.failure == 0)
        failure = upload_collect(exchange, request, &body, &size);
    if (exchange->body_was_read)
        lingering_end(&exchange->lingerer);
    struct app_call call = {.route = &route, .request = request};
    if (size > 0 && request_content_length(request) <= 0)
        *ARENA_APPEND(request->arena, &call.extra_env) =
            arena_printf(request->arena, "CONTENT_LENGTH=%" PRId64, size);
    if (failure != 0)
        refuse_body(exchange, request, &decision, failure);
    else
        admit_and_forward(exchange, call, &decision);
    spool_free(&body);
}

static void hand_back_refusal(struct exchange *exchange, struct request *request)
{
    struct text answer = {};
    if (authorize_unpack(request, &answer))
        send_text(exchange, request, &answer);
    else
        send_reply(exchange, request, reply_of_error(403, nullptr, request));
}

static struct reply report_reply(const struct limiter *limiter, const struct request *request,
                                 bool as_metrics)
{
    if (!string_is(request->method, "GET") && !string_is(request->method, "HEAD")) {
        struct reply reply = reply_of_error(405, nullptr, request);
        header_add(&reply.headers, "Allow", "GET, HEAD");
        return reply;
    }
    /* A rule of the site's own can take away the password that a snippet set. */
    if (request_param(request, "FCGILIMIT_NEEDS_LOGIN") && !request_param(request, "AUTH_TYPE")) {
        log_line("answered 403: the web server asked for no password for the status pages");
        return reply_of_error(403, nullptr, request);
    }
    struct reply reply = {.status = 200};
    if (as_metrics) {
        reply.type = "text/plain; version=0.0.4; charset=utf-8";
        metrics_write(&reply.body, limiter, request->arena);
    } else {
        reply.type = "text/html; charset=utf-8";
        header_add(&reply.headers, "Content-Security-Policy",
                   "default-src 'none'; style-src 'unsafe-inline'; img-src data:");
        dashboard_write(&reply.body, limiter, request->arena);
    }
    return reply;
}

/* A client's headers all arrive as HTTP_*, so only the server can set this param. */
static const char *mode_of(const struct exchange *exchange)
{
    const char *mode =
        request_param(&(struct request){.params = exchange->params}, "FCGILIMIT_MODE");
    if (exchange->is_authorizer)
        return "auth";
    return mode != nullptr ? mode : "";
}

void gateway_handle(const struct limiter *limiter, struct exchange *exchange)
{
    struct arena arena = {};
    struct request request;
    const char *mode = mode_of(exchange);
    request_init(&request, &arena, exchange->params, string_is(mode, "auth"));
    exchange->patience = limiter->config->server.client_timeout;
    exchange->backlog = (struct spool){.limiter = limiter, .is_answer = true};
    const char *address = request_param(&request, "REMOTE_ADDR");
    linger_as(exchange, address != nullptr ? address : ""); /* until more is known */
    if (*mode == '\0') {
        respond(limiter, exchange, &request);
    } else if (string_is(mode, "auth")) {
        send_reply(exchange, &request, authorize(limiter, &request, exchange->is_authorizer));
    } else if (string_is(mode, "refusal")) {
        hand_back_refusal(exchange, &request);
    } else if (string_is(mode, "status") || string_is(mode, "metrics")) {
        send_reply(exchange, &request, report_reply(limiter, &request, string_is(mode, "metrics")));
    } else {
        log_line("answered 500: FCGILIMIT_MODE must be auth, refusal, status or metrics");
        send_reply(exchange, &request, reply_of_error(500, nullptr, &request));
    }
    arena_free(&arena);
}

void gateway_fail(struct exchange *exchange, int status)
{
    struct arena arena = {};
    struct request request;
    request_init(&request, &arena, exchange->params, false);
    exchange->patience = MINUTE;
    send_reply(exchange, &request, reply_of_error(status, nullptr, &request));
    arena_free(&arena);
}
