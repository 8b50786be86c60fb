#include "gateway/forward.h"

#include <stdlib.h>
#include <string.h>

#include "answer/head.h"
#include "gateway/delivery.h"
#include "util/log.h"
#include "util/number.h"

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
    for (size_t i = 0; i < decision->rulings.count; i++) {
        if (response_tests_need_body(&decision->rulings.items[i].limit->refund))
            return true;
    }
    return false;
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
                        struct settlement *settlement, struct response *response,
                        struct usage *usage)
{
    const struct decision *decision = &settlement->decision;
    usage->reported = reported_cost(response);
    *settlement = limiter_settle(settlement, usage);
    struct text head =
        head_of_response(decision, request, response, delivery->exchange->server_redirects);
    delivery_send(delivery, (struct piece){head.bytes, head.size});
    text_free(&head);

    char *seen =
        refund_needs_body(decision) ? arena_alloc(request->arena, RESPONSE_BODY_SEEN) : NULL;
    response->body = seen;
    for (struct piece piece; delivery_next(delivery, &piece);) {
        if (seen != NULL && response->body_size < RESPONSE_BODY_SEEN) {
            const size_t part = min_size(piece.size, RESPONSE_BODY_SEEN - response->body_size);
            memcpy(seen + response->body_size, piece.bytes, part);
            response->body_size += part;
            *settlement = limiter_settle(settlement, usage);
        }
        delivery_send(delivery, piece);
    }
}

static void warn_of_unmeasured_cpu(const struct decision *decision)
{
    for (size_t i = 0; i < decision->rulings.count; i++) {
        const struct limit *limit = decision->rulings.items[i].limit;
        if (limit->unit == UNIT_CPU_MS &&
            log_once(decision->limiter->store->host, LOG_NO_REPORT, limit->identity))
            log_line("limit=%s counts cpu-ms, which only a CGI app shows; its cost is charged",
                     limit->name);
    }
}

int forward(struct exchange *exchange, struct request *request, const struct route *route,
            const struct admission *admission, struct settlement *settlement)
{
    const struct decision *decision = &admission->decision;
    *settlement = (struct settlement){.decision = *decision};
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
        pass_answer(&delivery, request, settlement, &response, &usage);

    app_wait(&run);
    upload_finish(&upload);
    const struct app_result result = app_finish(&run);
    delivery_finish(&delivery, &result);
    limiter_leave(admission);

    if (!has_head)
        response.status = result.failure;
    else if (result.cpu_ms < 0)
        warn_of_unmeasured_cpu(decision);
    usage.complete = true;
    usage.cpu_ms = result.cpu_ms;
    usage.time_ms = result.time_ms;
    usage.bytes = result.bytes;
    *settlement = limiter_settle(settlement, &usage);
    return has_head ? 0 : result.failure;
}
