/*
 * The answer flows one way, from the app through `send_on` to the client. While this thread waits
 * for the app, it flushes what is buffered and listens to the web server.
 */
#include "gateway/forward.h"

#include <stdlib.h>
#include <string.h>

#include "answer/head.h"
#include "gateway/upload.h"
#include "util/backlog.h"
#include "util/log.h"
#include "util/number.h"

/* However short an app's timeout, a client gets this long to take a piece of its answer. */
#define CLIENT_PATIENCE MINUTE

enum {
    /* Most apps finish within this, and their whole answer then takes one write. */
    FLUSH_DELAY = 10,
    /* A quick app is done before it pays to listen for an abort. */
    LISTEN_DELAY = 100,
    /* Nothing tells when a FastCGI app takes a request, so it is asked, less and less often. */
    TAKEN_DELAY = 2,
    TAKEN_DELAY_MAX = 20,
};

struct delivery {
    struct exchange *exchange;
    const struct admission *admission;
    struct app_run run;
    struct upload upload;
    int64_t flush_at;        /* INT64_MAX while nothing is buffered */
    int64_t listen_at;       /* INT64_MAX once `server_fd` is watched, or never will be */
    int64_t ask_if_taken_at; /* INT64_MAX unless the limiter waits to hear of that */
    int server_fd;           /* -1 unless it is watched */
    bool has_ended;          /* the client has all of it, and the app works on */
};

static void note_write(struct delivery *delivery, bool client_took_it)
{
    if (!client_took_it)
        delivery->run.output_unwanted = true;
    app_restart_timeout(&delivery->run);
}

static void listen_to_server(struct delivery *delivery)
{
    struct exchange *exchange = delivery->exchange;
    if (delivery->upload.is_reading) { /* from the same stream */
        delivery->listen_at += LISTEN_DELAY;
        return;
    }
    const enum server_news news = exchange->steps->listen(exchange);
    delivery->listen_at = INT64_MAX;
    delivery->server_fd = news == SERVER_SILENT ? exchange->server_fd : -1;
    if (news == SERVER_ABORTED)
        delivery->run.stopped = true;
}

static void ask_if_taken(struct delivery *delivery, int64_t now)
{
    const int64_t pause = min64(TAKEN_DELAY + (now - delivery->run.started) / 8, TAKEN_DELAY_MAX);
    const bool is_taken = !socket_is_in_backlog(delivery->run.watches[WATCH_OUTPUT].fd);
    delivery->ask_if_taken_at = is_taken ? INT64_MAX : now + pause;
    if (is_taken)
        limiter_note_taken(delivery->admission);
}

/* Does what is due on the client's side, and returns when there will be more to do. */
static struct wakeup tend_client(struct delivery *delivery)
{
    struct exchange *exchange = delivery->exchange;
    const int64_t now = clock_boot();
    if (exchange->told_to_stop != NULL && *exchange->told_to_stop)
        app_fail(&delivery->run, 503, "the web server ended the request");
    if (!delivery->run.stopped && now >= delivery->flush_at) {
        delivery->flush_at = INT64_MAX;
        note_write(delivery, exchange->steps->flush(exchange));
    }
    if (!delivery->run.stopped && now >= delivery->listen_at)
        listen_to_server(delivery);
    if (!delivery->run.stopped && now >= delivery->ask_if_taken_at)
        ask_if_taken(delivery, now);
    return (struct wakeup){
        .at = min64(min64(delivery->flush_at, delivery->listen_at), delivery->ask_if_taken_at),
        .fd = delivery->server_fd};
}

/* Waits for the next piece of the body, or if `piece` is NULL for the head. */
static bool pull(struct delivery *delivery, struct piece *piece)
{
    enum app_progress progress = APP_NOT_YET;
    while (progress == APP_NOT_YET) {
        struct wakeup wakeup = tend_client(delivery);
        progress = piece != NULL ? app_read_body(&delivery->run, &wakeup, piece)
                                 : app_read_head(&delivery->run, &wakeup);
        if (wakeup.by_fd)
            listen_to_server(delivery);
    }
    return progress == APP_READY;
}

/*
 * nginx stops sending a request's body once it has the answer's head, which git writes early.
 * Apache's mod_fcgid and mod_cgi read no answer until they have sent all of the body.
 */
static bool body_must_come_first(const struct request *request)
{
    const enum web_server server = request_server(request);
    return server == SERVER_NGINX || server == SERVER_APACHE;
}

/* Waits until there is a head and the server will take it. False if there will be none. */
static bool wait_for_head(struct delivery *delivery)
{
    if (!pull(delivery, NULL))
        return false;
    return !delivery->upload.is_reading || !body_must_come_first(delivery->run.call.request) ||
           upload_hurry(&delivery->upload);
}

static void send_on(struct delivery *delivery, const char *bytes, size_t size)
{
    note_write(delivery, delivery->exchange->steps->write(delivery->exchange, bytes, size));
    delivery->flush_at = min64(delivery->flush_at, delivery->run.last_heard + FLUSH_DELAY);
}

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

static void start(struct delivery *delivery, struct app_call call, const struct client *client)
{
    struct exchange *exchange = delivery->exchange;
    struct arena *arena = call.request->arena;
    *ARENA_APPEND(arena, &call.extra_env) = arena_printf(arena, "RATELIMIT_PLAN=%s", client->plan);
    *ARENA_APPEND(arena, &call.extra_env) =
        arena_printf(arena, "RATELIMIT_CLIENT=%s", client->label);
    call.is_plain_cgi = exchange->self != NULL;
    if (call.route->failure == 0)
        exchange->steps->set_patience(exchange, max64(call.route->app->timeout, CLIENT_PATIENCE));
    app_start(&delivery->run, &call);
    limiter_note_started(delivery->admission, delivery->run.pid);
    delivery->ask_if_taken_at =
        delivery->admission->awaits_taking ? delivery->run.started + TAKEN_DELAY : INT64_MAX;
    upload_start(&delivery->upload, &delivery->run);
    delivery->listen_at =
        exchange->steps->listen != NULL ? delivery->run.started + LISTEN_DELAY : INT64_MAX;
}

/* Settles before the client hears each part, so that its next request finds the refund made. */
static void pass_answer(struct delivery *delivery, struct settlement *settlement,
                        struct usage *usage)
{
    struct request *request = delivery->run.call.request;
    struct response *response = &delivery->run.response;
    const struct decision *decision = &settlement->decision;
    usage->response = response;
    usage->reported = reported_cost(response);
    *settlement = limiter_settle(settlement, usage);
    struct text head =
        head_of_response(decision, request, response, delivery->exchange->server_redirects);
    send_on(delivery, head.bytes, head.size);
    text_free(&head);

    char *seen =
        refund_needs_body(decision) ? arena_alloc(request->arena, RESPONSE_BODY_SEEN) : NULL;
    response->body = seen;
    for (struct piece piece; pull(delivery, &piece);) {
        if (seen != NULL && response->body_size < RESPONSE_BODY_SEEN) {
            const size_t part = min_size(piece.size, RESPONSE_BODY_SEEN - response->body_size);
            memcpy(seen + response->body_size, piece.bytes, part);
            response->body_size += part;
            *settlement = limiter_settle(settlement, usage);
        }
        send_on(delivery, piece.bytes, piece.size);
    }
    delivery->has_ended = delivery->run.stage == APP_WORKING_ON && upload_hurry(&delivery->upload);
    if (delivery->has_ended)
        delivery->exchange->steps->end(delivery->exchange);
}

static const char *name_for_log(const struct route *route)
{
    if (route->failure == 0 && route->app->fastcgi != NULL)
        return route->app->fastcgi;
    return *route->script != '\0' ? route->script : "-";
}

static void log_failure(const struct route *route, const struct app_result *result,
                        const char *outcome)
{
    /* A client chooses the script's name, and must not get to write a line of ours with it. */
    struct text name = {0};
    text_printable(&name, name_for_log(route), " %");
    log_line("%s %d for %.500s: %s", outcome, result->failure, name.bytes, result->reason);
    text_free(&name);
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
    struct delivery delivery = {
        .exchange = exchange, .admission = admission, .flush_at = INT64_MAX, .server_fd = -1};
    start(&delivery, (struct app_call){.route = route, .request = request, .buffer = buffer},
          &decision->client);

    struct response error = {0};
    struct usage usage = {.response = &error, .reported = -1};
    const bool has_head = wait_for_head(&delivery);
    if (has_head)
        pass_answer(&delivery, settlement, &usage);

    app_wait(&delivery.run);
    upload_finish(&delivery.upload, exchange);
    const struct app_result result = app_finish(&delivery.run);
    if (result.failure != 0) {
        const bool is_whole = delivery.has_ended || result.is_whole;
        const char *outcome = is_whole ? "had answered in full before" : "cut short with";
        exchange->cut_short = has_head && !is_whole;
        log_failure(route, &result, has_head ? outcome : "answered");
    }
    limiter_leave(admission, result.memory);

    if (has_head && result.cpu_ms < 0)
        warn_of_unmeasured_cpu(decision);
    error.status = result.failure;
    usage.complete = true;
    usage.cpu_ms = result.cpu_ms;
    usage.time_ms = result.time_ms;
    usage.bytes = result.bytes;
    *settlement = limiter_settle(settlement, &usage);
    return has_head ? 0 : result.failure;
}
