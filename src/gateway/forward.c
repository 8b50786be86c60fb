#include "gateway/forward.h"

#include <stdlib.h>
#include <string.h>

#include "answer/page.h"
#include "answer/quota.h"
#include "client/cookie.h"
#include "gateway/delivery.h"
#include "util/log.h"
#include "util/number.h"

#define COST_HEADER "X-RateLimit-Cost"

/* However short an app's timeout, a client gets this long to take a piece of its answer. */
#define CLIENT_PATIENCE MINUTE

static int64_t reported_cost(const struct response *response)
{
    const char *value = response_header(response, COST_HEADER);
    if (value == NULL || *value < '0' || *value > '9')
        return -1;
    char *rest = NULL;
    const int64_t whole = min64(strtoll(value, &rest, 10), RATE_AMOUNT_MAX);
    return whole + (*rest == '.' && strpbrk(rest, "123456789") != NULL);
}

static bool refund_needs_body(const struct decision *decision)
{
    for (size_t i = 0; i < decision->charges.count; i++) {
        if (response_tests_need_body(&decision->charges.items[i].limit->refund))
            return true;
    }
    return false;
}

/* One client's cookie must not be cached for the next. The app's other directives stay. */
static void add_private_cache_control(struct text *head, struct arena *arena,
                                      struct response *response)
{
    text_put(head, "Cache-Control: private");
    for (size_t i = 0; i < response->headers.count; i++) {
        if (!string_is(response->headers.items[i].name, "Cache-Control"))
            continue;
        char *rest = arena_string(arena, response->headers.items[i].value);
        for (char *directive; (directive = strsep(&rest, ",")) != NULL;) {
            directive = string_trim(directive);
            if (*directive != '\0' && !string_is(directive, "public") &&
                !string_after(directive, "private") && !string_after(directive, "s-maxage"))
                text_printf(head, ", %s", directive);
        }
    }
    text_put(head, "\r\n");
    response_remove_header(response, "Cache-Control");
}

/* With no status a server can also answer a conditional or a range request by itself. */
static void write_status(struct text *head, const struct request *request,
                         const struct response *response, bool server_redirects)
{
    const char *location = response_header(response, "Location");
    /* mod_cgi redirects even for "Status: 200", and mod_proxy_fcgi never does. */
    if (location != NULL && response->status == 200 && !server_redirects &&
        request_server(request) == SERVER_APACHE)
        status_add(head, 302, "Found");
    else if (response->status_given || (location != NULL && !server_redirects))
        status_add(head, response->status, response->reason);
}

static void send_head(struct delivery *delivery, struct request *request, struct decision *decision,
                      struct response *response)
{
    struct text head = {0};
    write_status(&head, request, response, delivery->exchange->server_redirects);
    bool is_first = false;
    const struct strings cookies = cookies_to_set(decision, request, response, &is_first);
    if (cookies.count > 0)
        add_private_cache_control(&head, request->arena, response);
    for (size_t i = 0; i < response->headers.count; i++) {
        if (!string_is(response->headers.items[i].name, COST_HEADER))
            header_add(&head, response->headers.items[i].name, response->headers.items[i].value);
    }
    for (size_t i = 0; i < cookies.count; i++)
        header_add(&head, "Set-Cookie", cookies.items[i]);
    quota_headers(&head, decision, response);
    if (head.size == 0)
        status_add(&head, response->status, response->reason);
    text_put(&head, "\r\n");
    delivery_send(delivery, (struct piece){head.bytes, head.size});
    text_free(&head);
}

static void start_app(struct app_run *run, struct exchange *exchange, struct app_call call,
                      const struct client *client)
{
    struct arena *arena = call.request->arena;
    *ARENA_APPEND(arena, &call.extra_env) = arena_printf(arena, "RATELIMIT_PLAN=%s", client->plan);
    *ARENA_APPEND(arena, &call.extra_env) =
        arena_printf(arena, "RATELIMIT_CLIENT=%s", client->label);
    call.is_plain_cgi = exchange->self != NULL;
    if (call.route->failure == 0)
        exchange->steps->set_patience(exchange, max64(call.route->app->timeout, CLIENT_PATIENCE));
    app_start(run, &call);
}

/* Settles before the client hears each part, so that its next request finds the refund made. */
static void pass_answer(struct delivery *delivery, struct request *request,
                        struct decision *decision, struct response *response, struct usage *usage)
{
    usage->reported = reported_cost(response);
    limiter_settle(decision, usage);
    send_head(delivery, request, decision, response);

    char *seen =
        refund_needs_body(decision) ? arena_alloc(request->arena, RESPONSE_BODY_SEEN) : NULL;
    response->body = seen;
    for (struct piece piece; delivery_next(delivery, &piece);) {
        if (seen != NULL && response->body_size < RESPONSE_BODY_SEEN) {
            const size_t part = min_size(piece.size, RESPONSE_BODY_SEEN - response->body_size);
            memcpy(seen + response->body_size, piece.bytes, part);
            response->body_size += part;
            limiter_settle(decision, usage);
        }
        delivery_send(delivery, piece);
    }
}

static void warn_of_unmeasured_cpu(const struct decision *decision)
{
    for (size_t i = 0; i < decision->charges.count; i++) {
        const struct limit *limit = decision->charges.items[i].limit;
        if (limit->unit == UNIT_CPU_MS &&
            log_once(decision->limiter->store->host, LOG_NO_REPORT, limit->identity))
            log_line("limit=%s counts cpu-ms, which only a CGI app shows; its cost is charged",
                     limit->name);
    }
}

int forward(struct exchange *exchange, struct request *request, const struct route *route,
            struct decision *decision)
{
    char buffer[APP_BUFFER_SIZE];
    struct app_run run;
    struct upload upload;
    struct delivery delivery;
    start_app(&run, exchange,
              (struct app_call){.route = route, .request = request, .buffer = buffer},
              &decision->client);
    upload_start(&upload, exchange, &run);
    delivery_start(&delivery, &upload);

    struct response response = {0};
    struct usage usage = {.response = &response, .reported = -1};
    const bool has_head = delivery_head(&delivery, &response);
    if (has_head)
        pass_answer(&delivery, request, decision, &response, &usage);

    app_wait(&run);
    upload_finish(&upload);
    const struct app_result result = app_finish(&run);
    delivery_finish(&delivery, &result);
    limiter_leave(decision);

    if (!has_head)
        response.status = result.failure;
    else if (result.cpu_ms < 0)
        warn_of_unmeasured_cpu(decision);
    usage.complete = true;
    usage.cpu_ms = result.cpu_ms;
    usage.time_ms = result.time_ms;
    usage.bytes = result.bytes;
    limiter_settle(decision, &usage);
    return has_head ? 0 : result.failure;
}
