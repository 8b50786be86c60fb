#include "app/app.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "app/driver.h"
#include "util/clock.h"
#include "util/number.h"

enum {
    /* A process that crashes closes its output a moment before its end can be seen. */
    EXIT_PATIENCE = 100,
    INTERIM_HEADS_MAX = 8,
    INPUT_PIECE_SIZE = 32 * 1024,
};

void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void app_start(struct app_run *run, const struct app_call *call)
{
    const int64_t now = clock_boot();
    *run = (struct app_run){
        .call = *call, .result.cpu_ms = -1, .started = now, .last_heard = now, .input = -1};
    for (int i = 0; i < WATCHES; i++)
        run->watches[i] = (struct pollfd){.fd = -1, .events = i == WATCH_INPUT ? POLLOUT : POLLIN};
    if (call->route->failure != 0) {
        app_fail(run, call->route->failure, "%s", call->route->reason);
        return;
    }
    const struct app_driver *driver =
        call->route->app->cgi != nullptr ? &cgi_driver : &fastcgi_driver;
    driver->start(run);
    run->driver = run->stopped ? nullptr : driver;
    if (run->input >= 0)
        fcntl(run->input, F_SETFL, O_NONBLOCK);
}

void app_fail(struct app_run *run, int status, const char *format, ...)
{
    assert(status >= 400);
    if (run->stopped)
        return;
    struct text reason = {};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&reason, format, arguments);
    va_end(arguments);
    run->result.reason = text_keep(&reason, run->call.request->arena);
    run->result.failure = status;
    run->stopped = true;
}

void app_excuse(struct app_run *run, int64_t duration)
{
    run->started += duration;
    run->last_heard += duration;
}

/* How long it may yet be waited for; 0 once it has stopped, as it does when its time is up. */
static int64_t time_left(struct app_run *run, int64_t now)
{
    if (run->stopped)
        return 0;
    const struct app *app = run->call.route->app;
    const int64_t total_left = run->started + app->max_time - now;
    const int64_t silence_left =
        run->output_closed != 0 ? total_left : run->last_heard + app->timeout - now;
    if (total_left <= 0)
        app_fail(run, 504, "it ran for longer than its max_time");
    else if (silence_left <= 0)
        app_fail(run, 504, "it was silent for longer than its timeout");
    return max64(min64(silence_left, total_left), 0);
}

/* An app must not take half a body for a whole one, so if it breaks off, no end is queued. */
static void queue_next_input(struct app_run *run)
{
    text_clear(&run->queued_input);
    run->input_sent = 0;
    char *piece = alloc_resize(nullptr, INPUT_PIECE_SIZE, 1);
    const ssize_t size = request_read(run->call.request, piece, INPUT_PIECE_SIZE);
    if (size < 0)
        app_fail(run, 503, "the request's body cannot be read back from the spool");
    else
        run->driver->queue_input(run, piece, (size_t)size);
    run->input_has_ended = size <= 0;
    free(piece);
}

/* Gives the app what it will take without waiting. Returns whether there is more. */
static bool give_input(struct app_run *run)
{
    struct text *queued = &run->queued_input;
    while (run->input_sent < queued->size || (run->input >= 0 && !run->input_has_ended)) {
        if (run->input_sent == queued->size) {
            queue_next_input(run);
            continue;
        }
        const ssize_t written =
            write(run->input, queued->bytes + run->input_sent, queued->size - run->input_sent);
        if (written < 0 && errno == EAGAIN)
            return true;
        if (written < 0) {
            run->input_has_ended = true;
            run->input_sent = queued->size;
            break;
        }
        run->input_sent += (size_t)written;
        run->last_heard = clock_boot();
    }
    return false;
}

bool app_poll(struct app_run *run, struct wakeup *wakeup)
{
    run->watches[WATCH_INPUT].fd = give_input(run) ? run->input : -1;
    const int64_t now = clock_boot();
    const int64_t patience = min64(time_left(run, now), max64(wakeup->at - now, 0));
    if (run->stopped)
        return false;
    run->watches[WATCH_CALLER] = wakeup->watch;
    const int ready = poll(run->watches, WATCHES, (int)min64(patience, HOUR));
    if (ready < 0 && errno != EINTR)
        app_fail(run, 502, "cannot wait for it: %s", strerror(errno));
    wakeup->watch = run->watches[WATCH_CALLER];
    return ready > 0;
}

static bool is_writing(const struct app_run *run)
{
    return !run->stopped && run->stage == APP_WRITING;
}

static struct piece read_output(struct app_run *run, struct wakeup *wakeup)
{
    if (is_writing(run) && run->output_closed != 0) {
        wakeup->at = min64(wakeup->at, run->output_closed + EXIT_PATIENCE);
        if (clock_boot() >= run->output_closed + EXIT_PATIENCE)
            run->stage = APP_WORKING_ON;
    }
    const struct piece output = is_writing(run) ? run->driver->read(run, wakeup) : (struct piece){};
    if (output.size > 0)
        run->last_heard = clock_boot();
    return output;
}

/* What a whole answer would still have, or nullptr. */
static const char *missing_part(const struct app_run *run)
{
    if (run->response.status == 0)
        return "the end of its headers";
    const bool lacks_chunks = run->response.is_chunked && run->chunks.state != CHUNKS_ENDED &&
                              !string_is(run->call.request->method, "HEAD");
    return lacks_chunks && !run->output_unwanted ? "its last chunk" : nullptr;
}

/* For a read that gave nothing. An app that has exited is judged later, by how it did. */
static enum app_progress lack_of_progress(struct app_run *run)
{
    if (run->stage == APP_WORKING_ON && missing_part(run) != nullptr)
        app_fail(run, 502, "it closed its output before %s", missing_part(run));
    return is_writing(run) ? APP_NOT_YET : APP_ENDED;
}

/* `size` bytes of what was gathered are the head, and the rest starts the body. */
static bool take_head(struct app_run *run, struct response response, size_t size)
{
    run->response = response;
    run->after_head = (struct piece){run->head.bytes + size, run->head.size - size};
    return true;
}

/* Only lighttpd allows it. The others answer 500, which keeps stray errors from the client. */
static bool do_without_head(struct app_run *run)
{
    return run->driver == &cgi_driver && request_server(run->call.request) == SERVER_LIGHTTPD &&
           take_head(run, (struct response){.status = 200, .reason = "OK"}, 0);
}

/* Such as 103 Early Hints, which the real head follows. */
static bool is_interim(const struct response *response)
{
    return response->status < 200 && response->status != 101;
}

/* Returns whether the head is now whole. */
static bool gather_head(struct app_run *run, struct piece output)
{
    struct text *head = &run->head;
    text_add(head, output.bytes, output.size);
    if (head_is_missing(head->bytes, head->size) && do_without_head(run))
        return true;
    for (size_t from = head->size - output.size;; from = 0) {
        const size_t size = head_size(head->bytes, head->size, from);
        if ((size == 0 ? head->size : size) > HEAD_SIZE_MAX)
            app_fail(run, 502, "its headers are longer than 64 KiB");
        if (size == 0 || run->stopped)
            return false;
        struct response response;
        const char *problem = head_parse(run->call.request->arena, head->bytes, size, &response);
        if (problem != nullptr) {
            app_fail(run, 502, "%s", problem);
            return false;
        }
        if (!is_interim(&response) || ++run->interim_heads > INTERIM_HEADS_MAX)
            return take_head(run, response, size);
        head->size -= size;
        memmove(head->bytes, head->bytes + size, head->size + 1);
    }
}

enum app_progress app_read_head(struct app_run *run, struct wakeup *wakeup)
{
    assert(run->response.status == 0);
    const struct piece output = read_output(run, wakeup);
    if (output.size > 0 && gather_head(run, output))
        return APP_READY;
    const bool has_said_all = run->stage == APP_WORKING_ON || run->stage == APP_EXITED;
    if (has_said_all && !run->stopped && run->head.size > 0 && do_without_head(run))
        return APP_READY;
    return lack_of_progress(run);
}

enum app_progress app_read_body(struct app_run *run, struct wakeup *wakeup, struct piece *piece)
{
    assert(run->response.status != 0);
    if (run->after_head.size == 0) /* a long answer need not hold on to it */
        text_free(&run->head);
    *piece = run->after_head.size > 0 ? run->after_head : read_output(run, wakeup);
    run->after_head.size = 0;
    if (run->response.is_chunked)
        piece->size = chunks_decode(&run->chunks, piece->bytes, piece->size);
    if (run->chunks.state == CHUNKS_BROKEN)
        app_fail(run, 502, "its body is not in chunks, as its head says");
    run->result.bytes += (int64_t)piece->size;
    return piece->size > 0 ? APP_READY : lack_of_progress(run);
}

void app_wait(struct app_run *run, struct wakeup *wakeup)
{
    assert(run->stage == APP_WORKING_ON);
    if (!run->stopped)
        run->driver->read(run, wakeup);
}

static bool has_sent_all(const struct app_run *run)
{
    const char *length = response_header(&run->response, "Content-Length");
    return run->chunks.state == CHUNKS_ENDED ||
           (length != nullptr && strtoll(length, nullptr, 10) == run->result.bytes);
}

struct app_result app_finish(struct app_run *run)
{
    if (run->driver != nullptr && run->driver->let_go != nullptr)
        run->driver->let_go(run);
    if (run->driver != nullptr)
        run->driver->judge(run, missing_part(run));
    if (run->input != run->watches[WATCH_OUTPUT].fd)
        close_fd(&run->input);
    for (int i = 0; i < WATCH_INPUT; i++)
        close_fd(&run->watches[i].fd);
    text_free(&run->queued_input);
    text_free(&run->head);
    run->result.is_whole = run->result.failure != 0 && has_sent_all(run);
    run->result.time_ms = clock_boot() - run->started;
    return run->result;
}
