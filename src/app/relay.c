#include "app/relay.h"

#include <errno.h>
#include <string.h>

#include "app/head.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/number.h"
#include "util/thread.h"

enum {
    /* Most apps finish within this, and their whole answer then takes one write. */
    FLUSH_DELAY = 10,
    ERRORS_LOGGED_MAX = 64 * 1024,
};

void relay_init(struct relay *relay, const struct app_call *call)
{
    const int64_t now = clock_boot();
    *relay = (struct relay){
        .call = call,
        .name = call->app->cgi != NULL ? call->app->cgi : call->app->fastcgi,
        .result.cpu_ms = -1,
        .started = now,
        .last_heard = now,
    };
}

void relay_free(struct relay *relay)
{
    text_free(&relay->head);
}

void relay_fail(struct relay *relay, int status, const char *format, ...)
{
    if (relay->stopped)
        return;
    relay->stopped = true;
    relay->result.failure = status;
    struct text reason = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&reason, format, arguments);
    va_end(arguments);
    /* A client chooses the script's name, and must not get to write a line of ours with it. */
    struct text name = {0};
    text_printable(&name, relay->name, " %");
    log_line("%s %d for %.500s: %s", relay->result.head_sent ? "cut short with" : "answered",
             status, name.bytes, reason.bytes);
    text_free(&name);
    text_free(&reason);
}

static void flush_if_due(struct relay *relay, int64_t now)
{
    if (relay->unflushed_since == 0 || now < relay->unflushed_since + FLUSH_DELAY)
        return;
    relay->unflushed_since = 0;
    relay->stopped = !relay->call->sink.flush(relay->call->sink.context);
    relay->last_heard = clock_boot();
}

/* How long to wait for the app now; 0 if its time is up. */
static int64_t time_left(struct relay *relay, int64_t now)
{
    const struct app *app = relay->call->app;
    const int64_t silence_left = relay->last_heard + app->timeout - now;
    const int64_t total_left = relay->started + app->max_time - now;
    if (silence_left <= 0)
        relay_fail(relay, 504, "it was silent for longer than its timeout");
    else if (total_left <= 0)
        relay_fail(relay, 504, "it ran for longer than its max_time");
    const int64_t left = min64(silence_left, total_left);
    return relay->unflushed_since != 0 ? min64(left, FLUSH_DELAY) : left;
}

bool relay_poll(struct relay *relay, struct pollfd *fds, size_t count)
{
    while (!relay->stopped) {
        const int64_t now = clock_boot();
        flush_if_due(relay, now);
        if (relay->call->told_to_stop != NULL && *relay->call->told_to_stop)
            relay_fail(relay, 503, "the web server ended the request");
        const int64_t left = time_left(relay, now);
        const int ready = relay->stopped ? 0 : poll(fds, count, (int)min64(left, HOUR));
        if (ready > 0)
            return true;
        if (ready < 0 && errno != EINTR)
            relay_fail(relay, 502, "cannot wait for it: %s", strerror(errno));
    }
    return false;
}

static void pass_body(struct relay *relay, const char *bytes, size_t size)
{
    relay->result.bytes += (int64_t)size;
    if (size > 0 && !relay->call->sink.body(relay->call->sink.context, bytes, size))
        relay->stopped = true;
}

/*
 * nginx stops sending a request's body once it has the answer's head, which git writes early.
 * Apache's mod_fcgid and mod_cgi read no answer until they have sent all of the body.
 */
static bool is_half_duplex(const struct request *request)
{
    static const char *const names[] = {"nginx", "Angie", "Tengine", "Apache"};
    const char *server = request_param(request, "SERVER_SOFTWARE");
    for (size_t i = 0; server != NULL && i < COUNT_OF(names); i++) {
        if (string_after(server, names[i]) != NULL)
            return true;
    }
    return false;
}

static void await_body(struct relay *relay)
{
    if (!relay->body_is_coming || !is_half_duplex(relay->call->request))
        return;
    relay->body_wanted_now = true;
    while (!relay->stopped &&
           !thread_wait(&relay->body_taken, max64(time_left(relay, clock_boot()), 0))) {
    }
}

static void gather_head(struct relay *relay, const char *bytes, size_t size)
{
    struct text *head = &relay->head;
    text_add(head, bytes, size);
    const size_t end = head_size(head->bytes, head->size, head->size - size);
    if ((end == 0 ? head->size : end) > HEAD_SIZE_MAX) {
        relay_fail(relay, 502, "its headers are longer than 64 KiB");
    } else if (end > 0) {
        const char *problem =
            head_parse(relay->call->request->arena, head->bytes, end, &relay->response);
        if (problem != NULL)
            relay_fail(relay, 502, "%s", problem);
        await_body(relay);
        if (relay->stopped)
            return;
        relay->result.head_sent = true;
        relay->call->sink.head(relay->call->sink.context, &relay->response);
        pass_body(relay, head->bytes + end, head->size - end);
        text_free(head);
    }
}

void relay_output(struct relay *relay, const char *bytes, size_t size)
{
    if (relay->stopped || size == 0)
        return;
    if (relay->result.head_sent)
        pass_body(relay, bytes, size);
    else
        gather_head(relay, bytes, size);
    relay->last_heard = clock_boot();
    if (relay->result.head_sent && relay->unflushed_since == 0)
        relay->unflushed_since = relay->last_heard;
}

/* Apps log what clients send. Were our own mark among it, fail2ban would take the line for ours. */
void relay_errors(struct relay *relay, char *bytes, size_t size)
{
    static const char mark[] = "fcgilimit:";
    if (relay->errors_logged >= ERRORS_LOGGED_MAX)
        return;
    size = min_size(size, ERRORS_LOGGED_MAX - relay->errors_logged);
    for (size_t i = 0; i < size; i++) {
        relay->mark_matched =
            bytes[i] == mark[relay->mark_matched] ? relay->mark_matched + 1 : bytes[i] == mark[0];
        if (relay->mark_matched == strlen(mark)) {
            bytes[i] = ';';
            relay->mark_matched = 0;
        }
    }
    log_raw(bytes, size);
    relay->errors_logged += size;
    if (relay->errors_logged == ERRORS_LOGGED_MAX)
        log_line("an app wrote over 64 KiB of errors for one request; the rest is left out");
}
