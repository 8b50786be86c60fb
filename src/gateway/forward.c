/*
 * The answer flows one way, from the app through `send_on` to the client. While this thread waits
 * for the app, it sends what the client will take and listens to the web server.
 */
#include "gateway/forward.h"

#include <stdlib.h>
#include <string.h>

#include "answer/head.h"
#include "gateway/outbox.h"
#include "queue/machine.h"
#include "util/backlog.h"
#include "util/log.h"
#include "util/number.h"

enum {
    /* Most apps finish within this, and their whole answer then takes one write. */
    FLUSH_DELAY = 10,
    /* A quick app is done before it pays to listen for an abort. */
    LISTEN_DELAY = 100,
    /* Nothing tells when a FastCGI app takes a request, so it is asked, less and less often. */
    TAKEN_DELAY = 2,
    TAKEN_DELAY_MAX = 20,
    /* How long an app waits, in all, before its answer goes to disk. Quick clients need less. */
    SPILL_DELAY = 20,
    /* An app gives up its slot once it has waited this long for its client, or outlived it. */
    SLOT_GRACE = 1000,
};

/* Each time is INT64_MAX while there is nothing to do. */
struct delivery {
    struct exchange *exchange;
    struct admission admission; /* it has no seat once it has left */
    struct app_run run;
    int64_t flush_at;
    int64_t listen_at; /* after that, `server_fd` is watched */
    int64_t ask_if_taken_at;
    int64_t look_at; /* at a program whose client has left */
    int64_t stalled; /* how long the app has waited for the client */
    bool server_said_all;
    bool has_left;  /* the client */
    bool has_ended; /* the client has all of it, and the app works on */
};

/* The app runs on, but at no pace of its own, and must not keep others out. */
static void give_up_slot(struct delivery *delivery)
{
    struct exchange *exchange = delivery->exchange;
    limiter_leave(&delivery->admission, 0);
    delivery->admission.seat = nullptr;
    delivery->ask_if_taken_at = INT64_MAX;
    lingering_begin(&exchange->lingerer, exchange->server_fd, exchange->client);
}

/* As under the bare server, a program may finish. While it only sleeps, it needs no slot. */
static void look_at_orphan(struct delivery *delivery, int64_t now)
{
    struct app_run *run = &delivery->run;
    delivery->look_at = now + SLOT_GRACE;
    if (run->pid == 0) /* a FastCGI app is told as we were */
        run->stopped = true;
    else if (delivery->exchange->lingerer.is_dismissed)
        app_fail(run, 503, "threads ran short, and its client had left");
    else if (!delivery->exchange->lingerer.is_listed && machine_group_sleeps(run->pid))
        give_up_slot(delivery);
}

static void hear_server(struct delivery *delivery, int events)
{
    struct exchange *exchange = delivery->exchange;
    if (events & (POLLOUT | POLLHUP | POLLERR) && exchange->is_blocked)
        outbox_flush(exchange);
    if (events & POLLIN && exchange->steps->listen != nullptr && !delivery->has_ended) {
        const enum server_news news = exchange->steps->listen(exchange);
        delivery->server_said_all = news != SERVER_SILENT;
        if (news == SERVER_ABORTED) {
            delivery->run.stopped = true;
            outbox_close(exchange);
        }
    }
    if (events & (POLLHUP | POLLERR)) {
        delivery->has_left = true;
        delivery->look_at = clock_boot() + SLOT_GRACE;
    }
}

/* A hang-up is reported whatever the events. */
static struct pollfd server_watch(const struct delivery *delivery)
{
    const struct exchange *exchange = delivery->exchange;
    if (delivery->has_left || delivery->has_ended)
        return (struct pollfd){.fd = -1};
    if (exchange->is_blocked)
        return (struct pollfd){.fd = exchange->server_fd, .events = POLLOUT};
    const bool may_speak = exchange->steps->listen != nullptr && !delivery->server_said_all;
    return (struct pollfd){.fd = delivery->listen_at == INT64_MAX ? exchange->server_fd : -1,
                           .events = may_speak ? POLLIN : 0};
}

static void ask_if_taken(struct delivery *delivery, int64_t now)
{
    const int64_t pause = min64(TAKEN_DELAY + (now - delivery->run.started) / 8, TAKEN_DELAY_MAX);
    const bool is_taken = !socket_is_in_backlog(delivery->run.watches[WATCH_OUTPUT].fd);
    delivery->ask_if_taken_at = is_taken ? INT64_MAX : now + pause;
    if (is_taken)
        limiter_note_taken(&delivery->admission);
}

/* Does what is due on the client's side, and returns when there will be more to do. */
static struct wakeup tend_client(struct delivery *delivery)
{
    struct exchange *exchange = delivery->exchange;
    const int64_t now = clock_boot();
    if (exchange->told_to_stop != nullptr && *exchange->told_to_stop && !delivery->has_ended)
        app_fail(&delivery->run, 503, "the web server ended the request");
    if (!delivery->run.stopped && now >= delivery->flush_at) {
        delivery->flush_at = INT64_MAX;
        outbox_flush(exchange);
    }
    if (!delivery->run.stopped && now >= delivery->listen_at) {
        delivery->listen_at = INT64_MAX;
        hear_server(delivery, POLLIN); /* an abort may have been read along with the body */
    }
    if (!delivery->run.stopped && now >= delivery->ask_if_taken_at)
        ask_if_taken(delivery, now);
    if (!delivery->run.stopped && now >= delivery->look_at)
        look_at_orphan(delivery, now);
    outbox_check_client(exchange);
    if (exchange->is_closed && !delivery->has_ended)
        delivery->run.output_unwanted = true;
    int64_t at = min64(min64(delivery->flush_at, delivery->listen_at),
                       min64(delivery->look_at, delivery->ask_if_taken_at));
    if (exchange->is_blocked || exchange->lingerer.is_listed)
        at = min64(at, now + SECOND);
    return (struct wakeup){at, server_watch(delivery)};
}

/* Waits for the next piece of the body, or if `piece` is nullptr for the head. */
static bool pull(struct delivery *delivery, struct piece *piece)
{
    enum app_progress progress = APP_NOT_YET;
    while (progress == APP_NOT_YET) {
        struct wakeup wakeup = tend_client(delivery);
        progress = piece != nullptr ? app_read_body(&delivery->run, &wakeup, piece)
                                    : app_read_head(&delivery->run, &wakeup);
        hear_server(delivery, wakeup.watch.revents);
    }
    return progress == APP_READY;
}

static bool spill(struct exchange *exchange)
{
    if (spool_spill(&exchange->backlog))
        return true;
    const char *problem = spool_problem();
    if (log_once(exchange->backlog.limiter->store->host, LOG_SPOOL_FULL, 0))
        log_line("an app has to wait for its slow client: %s", problem);
    return false;
}

/* The app is not read until there is room for more of its answer. */
static void make_room(struct delivery *delivery)
{
    struct exchange *exchange = delivery->exchange;
    while (outbox_is_full(exchange) && (delivery->stalled < SPILL_DELAY || !spill(exchange))) {
        if (delivery->stalled >= SLOT_GRACE)
            give_up_slot(delivery);
        const int64_t before = clock_boot();
        outbox_wait(exchange, delivery->stalled < SPILL_DELAY ? SPILL_DELAY : SLOT_GRACE / 4);
        const int64_t waited = clock_boot() - before;
        delivery->stalled += waited;
        app_excuse(&delivery->run, waited);
    }
}

static void send_on(struct delivery *delivery, const char *bytes, size_t size)
{
    outbox_put(delivery->exchange, bytes, size);
    make_room(delivery);
    delivery->flush_at = min64(delivery->flush_at, delivery->run.last_heard + FLUSH_DELAY);
}

/* A program may close its output and work on. Its answer is ended once that cannot block. */
static void wait_for_exit(struct delivery *delivery)
{
    struct exchange *exchange = delivery->exchange;
    struct app_run *run = &delivery->run;
    while (!run->stopped && run->stage == APP_WORKING_ON) {
        struct wakeup wakeup = tend_client(delivery);
        const bool may_end = !exchange->is_blocked && !exchange->is_closed && !delivery->has_left;
        if (may_end)
            wakeup.watch = (struct pollfd){.fd = exchange->server_fd, .events = POLLOUT};
        app_wait(run, &wakeup);
        hear_server(delivery, wakeup.watch.revents);
        if (may_end && wakeup.watch.revents == POLLOUT && !run->stopped) {
            exchange->steps->end(exchange);
            delivery->has_ended = true;
        }
    }
}

static int64_t reported_cost(const struct response *response)
{
    const char *value = response_header(response, COST_HEADER);
    if (value == nullptr || *value < '0' || *value > '9')
        return -1;
    char *rest = nullptr;
    const int64_t whole = min64(strtoll(value, &rest, 10), RATE_AMOUNT_MAX);
    return whole + (*rest == '.' && strpbrk(rest, "123456789") != nullptr);
}

static bool refund_needs_body(const struct decision *decision)
{
    for (size_t i = 0; i < decision->rulings.count; i++) {
        if (response_tests_need_body(&decision->rulings.items[i].limit->refund))
            return true;
    }
    return false;
}

static void start(struct delivery *delivery, struct app_call call)
{
    const struct client *client = &delivery->admission.decision.client;
    struct exchange *exchange = delivery->exchange;
    struct arena *arena = call.request->arena;
    *ARENA_APPEND(arena, &call.extra_env) = arena_printf(arena, "RATELIMIT_PLAN=%s", client->plan);
    *ARENA_APPEND(arena, &call.extra_env) =
        arena_printf(arena, "RATELIMIT_CLIENT=%s", client->label);
    call.is_plain_cgi = exchange->self != nullptr;
    if (exchange->steps->prepare != nullptr)
        exchange->steps->prepare(exchange);
    app_start(&delivery->run, &call);
    limiter_note_started(&delivery->admission, delivery->run.pid);
    delivery->ask_if_taken_at =
        delivery->admission.awaits_taking ? delivery->run.started + TAKEN_DELAY : INT64_MAX;
    delivery->listen_at = delivery->run.started + LISTEN_DELAY;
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
        refund_needs_body(decision) ? arena_alloc(request->arena, RESPONSE_BODY_SEEN) : nullptr;
    response->body = seen;
    for (struct piece piece; pull(delivery, &piece);) {
        if (seen != nullptr && response->body_size < RESPONSE_BODY_SEEN) {
            const size_t part = min_size(piece.size, RESPONSE_BODY_SEEN - response->body_size);
            memcpy(seen + response->body_size, piece.bytes, part);
            response->body_size += part;
            *settlement = limiter_settle(settlement, usage);
        }
        send_on(delivery, piece.bytes, piece.size);
    }
}

static const char *name_for_log(const struct route *route)
{
    if (route->failure == 0 && route->app->fastcgi != nullptr)
        return route->app->fastcgi;
    return *route->script != '\0' ? route->script : "-";
}

static void log_failure(const struct route *route, const struct app_result *result,
                        const char *outcome)
{
    /* A client chooses the script's name, and must not get to write a line of ours with it. */
    struct text name = {};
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

int forward(struct exchange *exchange, struct app_call call, const struct admission *admission,
            struct settlement *settlement)
{
    const struct decision *decision = &admission->decision;
    *settlement = (struct settlement){.decision = *decision};
    /* On the stack it would stay resident for as long as the thread lives. */
    call.buffer = alloc_resize(nullptr, APP_BUFFER_SIZE, 1);
    struct delivery delivery = {
        .exchange = exchange, .admission = *admission, .flush_at = INT64_MAX, .look_at = INT64_MAX};
    start(&delivery, call);

    struct response error = {};
    struct usage usage = {.response = &error, .reported = -1};
    const bool has_head = pull(&delivery, nullptr);
    if (has_head)
        pass_answer(&delivery, settlement, &usage);

    wait_for_exit(&delivery);
    const struct app_result result = app_finish(&delivery.run);
    free(call.buffer);
    if (result.failure != 0) {
        const bool is_whole = delivery.has_ended || result.is_whole;
        const char *outcome = is_whole ? "had answered in full before" : "cut short with";
        exchange->cut_short = exchange->cut_short || (has_head && !is_whole);
        log_failure(call.route, &result, has_head ? outcome : "answered");
    }
    limiter_note_cost(&delivery.admission, result.cpu_ms >= 0 ? result.cpu_ms : result.time_ms);
    limiter_leave(&delivery.admission, result.memory);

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
