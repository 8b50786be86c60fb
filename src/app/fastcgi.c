/*
 * Forwards a request to a FastCGI app, over a connection of its own. A PHP-FPM child serves one
 * connection at a time, so an idle one that we kept would take that child from everybody else.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "app/driver.h"
#include "util/file.h"
#include "util/number.h"

/* The connection has no other. */
enum { REQUEST_ID = 1 };

/* False sets errno. */
static bool send_params(const struct app_call *call, int fd, bool has_body)
{
    struct text out = {};
    const char begin[sizeof(FCGI_BeginRequestBody)] = {0, FCGI_RESPONDER};
    packets_write(&out, REQUEST_ID, FCGI_BEGIN_REQUEST, begin, sizeof begin);
    struct text params = {};
    for (const char **param = environment_for(call); *param != nullptr; param++) {
        /* PHP cannot read a param that is split between two packets. */
        if (params.size > 0 && params.size + strlen(*param) + 8 > FCGI_MAX_LENGTH) {
            packets_write(&out, REQUEST_ID, FCGI_PARAMS, params.bytes, params.size);
            text_clear(&params);
        }
        packets_add_param(&params, *param);
    }
    if (params.size > 0)
        packets_write(&out, REQUEST_ID, FCGI_PARAMS, params.bytes, params.size);
    packets_write(&out, REQUEST_ID, FCGI_PARAMS, "", 0);
    if (!has_body)
        packets_write(&out, REQUEST_ID, FCGI_STDIN, "", 0);
    const bool sent = file_write_all(fd, out.bytes, out.size);
    text_free(&params);
    text_free(&out);
    return sent;
}

/* It blocks, as the app's backlog is where a request waits. */
static void start(struct app_run *run)
{
    const bool has_body = request_has_body(run->call.request);
    const struct app *app = run->call.route->app;
    const char *lookup_problem = nullptr;
    const int fd = endpoint_connect(app->fastcgi, &app->endpoint,
                                    min64(app->timeout, app->max_time), &lookup_problem);
    run->watches[WATCH_OUTPUT].fd = fd;
    run->input = has_body ? fd : -1;
    if (fd >= 0 && send_params(&run->call, fd, has_body))
        return;
    if (lookup_problem != nullptr)
        app_fail(run, 502, "cannot look up its name: %s", lookup_problem);
    else if (errno == EAGAIN || errno == EINPROGRESS)
        app_fail(run, 504, "it took no request within its timeout");
    else
        app_fail(run, 502, "cannot reach it: %s", strerror(errno));
}

static void queue_input(struct app_run *run, const char *bytes, size_t size)
{
    packets_write(&run->queued_input, REQUEST_ID, FCGI_STDIN, bytes, size);
}

static void receive(struct app_run *run)
{
    const ssize_t size = read(run->watches[WATCH_OUTPUT].fd, run->call.buffer, APP_BUFFER_SIZE);
    if (size > 0)
        run->received = (struct piece){run->call.buffer, (size_t)size};
    else if (size == 0 || errno != EAGAIN)
        run->stage = APP_DIED;
}

static struct piece read_output(struct app_run *run, struct wakeup *wakeup)
{
    if (run->output_unwanted)
        run->stopped = true;
    else if (run->received.size == 0 && app_poll(run, wakeup) && run->watches[WATCH_OUTPUT].revents)
        receive(run);
    struct piece content;
    while (!run->stopped && run->stage == APP_WRITING) {
        const enum reader_step step = packet_reader_next(&run->packets, &run->received, &content);
        if (step == READER_NEEDS_MORE)
            break;
        if (step == READER_BROKEN)
            app_fail(run, 502, "it does not speak FastCGI");
        else if (run->packets.head.type == FCGI_STDOUT)
            return content;
        else if (run->packets.head.type == FCGI_STDERR)
            errors_log(&run->errors, content);
        else if (run->packets.head.type == FCGI_END_REQUEST)
            run->stage = APP_EXITED;
    }
    return (struct piece){};
}

static void judge(struct app_run *run, const char *missing)
{
    if (run->stage == APP_DIED)
        app_fail(run, 502, "it closed the connection before it had finished");
    else if (missing != nullptr)
        app_fail(run, 502, "it finished before %s", missing);
}

const struct app_driver fastcgi_driver = {start, queue_input, read_output, nullptr, judge};
