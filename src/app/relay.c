#include "app/relay.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "app/head.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/number.h"
#include "util/thread.h"

enum {
    /* Most apps finish within this, and their whole answer then takes one write. */
    FLUSH_DELAY = 10,
    /* A process that crashes closes its output a moment before its end can be seen. */
    EXIT_PATIENCE = 100,
    /* A quick app is done before it pays to listen for an abort. */
    LISTEN_DELAY = 100,
    INTERIM_HEADS_MAX = 8,
};

static const char *name_for_log(const struct route *route)
{
    if (route->failure == 0 && route->app->fastcgi != NULL)
        return route->app->fastcgi;
    return *route->script != '\0' ? route->script : "-";
}

void relay_init(struct relay *relay, const struct app_call *call)
{
    const int64_t now = clock_boot();
    *relay = (struct relay){
        .call = call,
        .name = name_for_log(call->route),
        .result.cpu_ms = -1,
        .started = now,
        .last_heard = now,
        .first_listen = call->sink.server_fd >= 0 ? now + LISTEN_DELAY : 0,
        .server_fd = -1,
    };
}

void relay_free(struct relay *relay)
{
    text_free(&relay->head);
}

static bool has_sent_all(const struct relay *relay)
{
    const char *length = response_header(&relay->response, "Content-Length");
    return relay->answered || relay->chunks.state == CHUNKS_ENDED ||
           (length != NULL && strtoll(length, NULL, 10) == relay->result.bytes);
}

static const char *outcome_in_words(const struct app_result *result)
{
    if (!result->head_sent)
        return "answered";
    return result->cut_short ? "cut short with" : "had answered in full before";
}

void relay_fail(struct relay *relay, int status, const char *format, ...)
{
    if (relay->stopped)
        return;
    relay->stopped = true;
    relay->result.failure = status;
    relay->result.cut_short = relay->result.head_sent && !has_sent_all(relay);
    struct text reason = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&reason, format, arguments);
    va_end(arguments);
    /* A client chooses the script's name, and must not get to write a line of ours with it. */
    struct text name = {0};
    text_printable(&name, relay->name, " %");
    log_line("%s %d for %.500s: %s", outcome_in_words(&relay->result), status, name.bytes,
             reason.bytes);
    text_free(&name);
    text_free(&reason);
}

/* How long to wait for the app now; 0 if its time is up. */
static int64_t time_left(struct relay *relay, int64_t now)
{
    const struct app *app = relay->call->route->app;
    const int64_t total_left = relay->started + app->max_time - now;
    const int64_t silence_left =
        relay->output_closed != 0 ? total_left : relay->last_heard + app->timeout - now;
    if (total_left <= 0)
        relay_fail(relay, 504, "it ran for longer than its max_time");
    else if (silence_left <= 0)
        relay_fail(relay, 504, "it was silent for longer than its timeout");
    return min64(silence_left, total_left);
}

/* Has the upload take the rest of the request's body now, whether the app wants it yet or not. */
static void await_body(struct relay *relay)
{
    relay->body_wanted_now = true;
    while (relay->body_is_coming && !relay->body_is_taken && !relay->stopped)
        thread_wait(&relay->body_taken, max64(time_left(relay, clock_boot()), 0));
}

static void pass_body(struct relay *relay, char *bytes, size_t size)
{
    if (relay->response.is_chunked)
        size = chunks_decode(&relay->chunks, bytes, size);
    relay->result.bytes += (int64_t)size;
    if (size > 0 && !relay->call->sink.body(relay->call->sink.context, bytes, size))
        relay->client_left = true;
    if (relay->chunks.state == CHUNKS_BROKEN)
        relay_fail(relay, 502, "its body is not in chunks, as its head says");
}

/* `size` bytes of what was gathered are the head, and the rest starts the body. */
static void pass_head(struct relay *relay, size_t size)
{
    /*
     * nginx stops sending a request's body once it has the answer's head, which git writes early.
     * Apache's mod_fcgid and mod_cgi read no answer until they have sent all of the body.
     */
    const enum web_server server = request_server(relay->call->request);
    if (server == SERVER_NGINX || server == SERVER_APACHE)
        await_body(relay);
    if (relay->stopped)
        return;
    relay->result.head_sent = true;
    relay->call->sink.head(relay->call->sink.context, &relay->response);
    pass_body(relay, relay->head.bytes + size, relay->head.size - size);
    text_free(&relay->head);
}

/* The other servers answer 500, which keeps a script's stray error messages from the client. */
static bool may_lack_head(const struct relay *relay)
{
    return relay->call->route->app->cgi != NULL &&
           request_server(relay->call->request) == SERVER_LIGHTTPD;
}

static void pass_without_head(struct relay *relay)
{
    relay->response = (struct response){.status = 200, .reason = "OK"};
    pass_head(relay, 0);
}

/* Such as 103 Early Hints, which the real head follows. */
static bool is_interim(const struct response *response)
{
    return response->status < 200 && response->status != 101;
}

/* What lies before `from` has been looked at already. */
static void look_for_head(struct relay *relay, size_t from)
{
    struct text *head = &relay->head;
    for (;; from = 0) {
        const size_t size = head_size(head->bytes, head->size, from);
        if ((size == 0 ? head->size : size) > HEAD_SIZE_MAX)
            relay_fail(relay, 502, "its headers are longer than 64 KiB");
        if (size == 0 || relay->stopped)
            return;
        struct arena *arena = relay->call->request->arena;
        const char *problem = head_parse(arena, head->bytes, size, &relay->response);
        if (problem != NULL)
            relay_fail(relay, 502, "%s", problem);
        if (relay->stopped || !is_interim(&relay->response) ||
            ++relay->interim_heads > INTERIM_HEADS_MAX) {
            pass_head(relay, size);
            return;
        }
        head->size -= size;
        memmove(head->bytes, head->bytes + size, head->size + 1);
    }
}

static void gather_head(struct relay *relay, const char *bytes, size_t size)
{
    struct text *head = &relay->head;
    text_add(head, bytes, size);
    if (head_is_missing(head->bytes, head->size) && may_lack_head(relay))
        pass_without_head(relay);
    else
        look_for_head(relay, head->size - size);
}

void relay_check_whole(struct relay *relay, const char *how)
{
    if (relay->client_left || relay->stopped)
        return;
    if (relay->head.size > 0 && may_lack_head(relay))
        pass_without_head(relay);
    else if (!relay->result.head_sent)
        relay_fail(relay, 502, "it %s before the end of its headers", how);
    else if (relay->response.is_chunked && relay->chunks.state != CHUNKS_ENDED &&
             !string_is(relay->call->request->method, "HEAD"))
        relay_fail(relay, 502, "it %s before its last chunk", how);
}

void relay_output_closed(struct relay *relay)
{
    if (relay->output_closed == 0 && !relay->client_left)
        relay->output_closed = clock_boot();
}

static void answer_early(struct relay *relay)
{
    relay_check_whole(relay, "closed its output");
    await_body(relay);
    if (relay->stopped)
        return;
    relay->call->sink.end(relay->call->sink.context);
    relay->answered = true;
    relay->first_listen = relay->unflushed_since = 0;
    relay->server_fd = -1;
}

static void listen_to_server(struct relay *relay)
{
    const struct app_sink *sink = &relay->call->sink;
    if (relay->body_is_coming && !relay->body_is_taken) { /* the upload is reading from it */
        relay->first_listen += LISTEN_DELAY;
        return;
    }
    const enum server_news news = sink->listen(sink->context);
    relay->first_listen = 0;
    relay->server_fd = news == SERVER_SILENT ? sink->server_fd : -1;
    relay->stopped = relay->stopped || news == SERVER_ABORTED;
}

static void flush(struct relay *relay)
{
    relay->unflushed_since = 0;
    relay->client_left = !relay->call->sink.flush(relay->call->sink.context);
    relay->last_heard = clock_boot();
}

/* Does what is due, and returns how long there is until the next thing. */
static int64_t tend(struct relay *relay)
{
    const int64_t now = clock_boot();
    const struct {
        int64_t since; /* 0 if it is not waited for */
        int64_t delay;
        void (*act)(struct relay *relay);
    } timers[] = {
        {relay->unflushed_since, FLUSH_DELAY, flush},
        {relay->answered ? 0 : relay->output_closed, EXIT_PATIENCE, answer_early},
        {relay->first_listen, 0, listen_to_server},
    };
    int64_t left = min64(time_left(relay, now), HOUR);
    for (size_t i = 0; i < COUNT_OF(timers) && !relay->stopped; i++) {
        if (timers[i].since == 0)
            continue;
        left = min64(left, timers[i].since + timers[i].delay - now);
        if (left <= 0) {
            timers[i].act(relay);
            return 0;
        }
    }
    return left;
}

bool relay_poll(struct relay *relay, struct pollfd *fds, size_t count)
{
    assert(count <= RELAY_WATCHES_MAX);
    if (relay->call->told_to_stop != NULL && *relay->call->told_to_stop && !relay->answered)
        relay_fail(relay, 503, "the web server ended the request");
    const int64_t patience = relay->stopped ? 0 : tend(relay);
    if (relay->stopped)
        return false;
    struct pollfd all[RELAY_WATCHES_MAX + 1] = {{.fd = relay->server_fd, .events = POLLIN}};
    memcpy(all + 1, fds, count * sizeof *fds);
    const int ready = poll(all, count + 1, (int)patience);
    if (ready < 0 && errno != EINTR)
        relay_fail(relay, 502, "cannot wait for it: %s", strerror(errno));
    for (size_t i = 0; i < count; i++)
        fds[i].revents = (short)(ready > 0 ? all[i + 1].revents : 0);
    if (ready > 0 && all[0].revents != 0)
        listen_to_server(relay);
    return !relay->stopped;
}

void relay_output(struct relay *relay, char *bytes, size_t size)
{
    if (relay->stopped || relay->client_left || size == 0)
        return;
    if (relay->result.head_sent)
        pass_body(relay, bytes, size);
    else
        gather_head(relay, bytes, size);
    relay->last_heard = clock_boot();
    if (relay->result.head_sent && relay->unflushed_since == 0)
        relay->unflushed_since = relay->last_heard;
}
