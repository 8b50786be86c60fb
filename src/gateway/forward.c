#include "gateway/forward.h"

#include <stdlib.h>
#include <string.h>

#include "answer/page.h"
#include "answer/quota.h"
#include "client/cookie.h"
#include "util/log.h"
#include "util/number.h"

#define COST_HEADER "X-RateLimit-Cost"

/* However short an app's timeout, a client gets this long to take a piece of its answer. */
#define CLIENT_PATIENCE MINUTE

struct passage {
    struct exchange *exchange;
    struct request *request;
    struct decision *decision;
    struct response response;
    struct usage usage;
    char *body_seen; /* NULL unless a refund looks at the body */
};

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
static void write_status(struct text *head, const struct passage *passage,
                         const struct response *response)
{
    const char *location = response_header(response, "Location");
    const bool server_redirects = passage->exchange->server_redirects;
    /* mod_cgi redirects even for "Status: 200", and mod_proxy_fcgi never does. */
    if (location != NULL && response->status == 200 && !server_redirects &&
        request_server(passage->request) == SERVER_APACHE)
        status_add(head, 302, "Found");
    else if (response->status_given || (location != NULL && !server_redirects))
        status_add(head, response->status, response->reason);
}

static void write_head(struct text *head, const struct passage *passage, struct response *response)
{
    write_status(head, passage, response);
    bool is_first = false;
    const struct strings cookies =
        cookies_to_set(passage->decision, passage->request, response, &is_first);
    if (cookies.count > 0)
        add_private_cache_control(head, passage->request->arena, response);
    for (size_t i = 0; i < response->headers.count; i++) {
        if (!string_is(response->headers.items[i].name, COST_HEADER))
            header_add(head, response->headers.items[i].name, response->headers.items[i].value);
    }
    for (size_t i = 0; i < cookies.count; i++)
        header_add(head, "Set-Cookie", cookies.items[i]);
    quota_headers(head, passage->decision, response);
    if (head->size == 0)
        status_add(head, response->status, response->reason);
    text_put(head, "\r\n");
}

static void on_head(void *context, struct response *response)
{
    struct passage *passage = context;
    passage->response = *response;
    passage->usage.reported = reported_cost(response);
    /* Before the client hears anything, so that its next request finds the refund made. */
    limiter_settle(passage->decision, &passage->usage);

    struct text head = {0};
    write_head(&head, passage, &passage->response);
    passage->exchange->steps->write(passage->exchange, head.bytes, head.size);
    text_free(&head);
    if (refund_needs_body(passage->decision))
        passage->response.body = passage->body_seen =
            arena_alloc(passage->request->arena, RESPONSE_BODY_SEEN);
}

static bool on_body(void *context, const char *bytes, size_t size)
{
    struct passage *passage = context;
    struct response *response = &passage->response;
    if (passage->body_seen != NULL && response->body_size < RESPONSE_BODY_SEEN) {
        const size_t part = min_size(size, RESPONSE_BODY_SEEN - response->body_size);
        memcpy(passage->body_seen + response->body_size, bytes, part);
        response->body_size += part;
        limiter_settle(passage->decision, &passage->usage);
    }
    return passage->exchange->steps->write(passage->exchange, bytes, size);
}

static bool on_flush(void *context)
{
    struct exchange *exchange = ((struct passage *)context)->exchange;
    return exchange->steps->flush(exchange);
}

static void on_stop_reading(void *context)
{
    struct exchange *exchange = ((struct passage *)context)->exchange;
    exchange->steps->stop_reading(exchange);
}

static void on_end(void *context)
{
    struct exchange *exchange = ((struct passage *)context)->exchange;
    exchange->steps->end(exchange);
}

static enum server_news on_listen(void *context)
{
    struct exchange *exchange = ((struct passage *)context)->exchange;
    return exchange->steps->listen(exchange);
}

static struct app_result run(struct passage *passage, const struct route *route)
{
    struct exchange *exchange = passage->exchange;
    struct request *request = passage->request;
    const struct client *client = &passage->decision->client;
    const char *variables[] = {arena_printf(request->arena, "RATELIMIT_PLAN=%s", client->plan),
                               arena_printf(request->arena, "RATELIMIT_CLIENT=%s", client->label)};
    const struct app_call call = {
        .route = route,
        .request = request,
        .extra_env = {variables, COUNT_OF(variables)},
        .is_plain_cgi = exchange->self != NULL,
        .told_to_stop = exchange->told_to_stop,
        .sink = {on_head, on_body, on_flush, on_end, on_stop_reading, on_listen,
                 exchange->server_fd, passage},
    };
    if (route->failure == 0)
        exchange->steps->set_patience(exchange, max64(route->app->timeout, CLIENT_PATIENCE));
    return app_run(&call);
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
    struct passage passage = {.exchange = exchange, .request = request, .decision = decision};
    passage.usage = (struct usage){.response = &passage.response, .reported = -1};
    const struct app_result result = run(&passage, route);
    limiter_leave(decision);

    if (!result.head_sent)
        passage.response.status = result.failure;
    else if (result.cpu_ms < 0)
        warn_of_unmeasured_cpu(decision);
    passage.usage.complete = true;
    passage.usage.cpu_ms = result.cpu_ms;
    passage.usage.time_ms = result.time_ms;
    passage.usage.bytes = result.bytes;
    limiter_settle(decision, &passage.usage);
    exchange->cut_short = result.cut_short;
    return result.head_sent ? 0 : result.failure;
}
