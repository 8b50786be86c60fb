/*
 * Each request has a connection of its own. A PHP-FPM child serves one connection at a time, so
 * an idle one that we kept would take that child from everybody else.
 */
#include "app/fastcgi.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "app/environment.h"
#include "app/records.h"
#include "app/upload.h"
#include "util/file.h"
#include "util/number.h"

static bool send_records(struct upload *upload, const char *bytes, size_t size)
{
    struct text records = {0};
    records_write(&records, FCGI_STDIN, bytes, size);
    const bool sent = upload_write(upload, records.bytes, records.size);
    text_free(&records);
    return sent;
}

static void hang_up(struct upload *upload)
{
    shutdown(upload->fd, SHUT_RDWR);
}

static void write_opening(const struct app_call *call, bool has_body, struct text *out)
{
    const char begin[sizeof(FCGI_BeginRequestBody)] = {0, FCGI_RESPONDER};
    records_write(out, FCGI_BEGIN_REQUEST, begin, sizeof begin);
    const struct string_vector environment = environment_for(call);
    struct text params = {0};
    for (size_t i = 0; i < environment.count; i++) {
        /* PHP cannot read a param that is split between two records. */
        if (params.size > 0 && params.size + strlen(environment.items[i]) + 8 > FCGI_MAX_LENGTH) {
            records_write(out, FCGI_PARAMS, params.bytes, params.size);
            text_clear(&params);
        }
        records_add_param(&params, environment.items[i]);
    }
    if (params.size > 0)
        records_write(out, FCGI_PARAMS, params.bytes, params.size);
    records_write(out, FCGI_PARAMS, "", 0);
    if (!has_body)
        records_write(out, FCGI_STDIN, "", 0);
    text_free(&params);
}

/* Connects and sends the params. It blocks, as the app's backlog is where a request waits. */
static bool open_request(struct relay *relay, int fd, bool has_body)
{
    const struct app *app = relay->call->route->app;
    const struct endpoint *endpoint = &app->endpoint;
    socket_set_patience(fd, min64(app->timeout, app->max_time));
    if (endpoint->address.ss_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct text opening = {0};
    write_opening(relay->call, has_body, &opening);
    const bool opened =
        connect(fd, (const struct sockaddr *)&endpoint->address, endpoint->size) == 0 &&
        file_write_all(fd, opening.bytes, opening.size);
    if (!opened && (errno == EAGAIN || errno == EINPROGRESS))
        relay_fail(relay, 504, "it took no request within its timeout");
    else if (!opened)
        relay_fail(relay, 502, "cannot reach it: %s", strerror(errno));
    text_free(&opening);
    return opened;
}

/* Returns whether the app has ended the request. */
static bool take_records(struct relay *relay, struct record_reader *reader, struct piece input)
{
    struct piece content;
    enum reader_step step = READER_HUNGRY;
    while ((step = record_reader_next(reader, &input, &content)) == READER_CONTENT) {
        if (reader->head.type == FCGI_END_REQUEST)
            return true;
        if (reader->head.type == FCGI_STDOUT)
            relay_output(relay, content.bytes, content.size);
        else if (reader->head.type == FCGI_STDERR)
            errors_log(&relay->errors, content.bytes, content.size);
    }
    if (step == READER_BROKEN)
        relay_fail(relay, 502, "it does not speak FastCGI");
    return false;
}

/* Returns whether the app ended the request, rather than just the connection. */
static bool pump(struct relay *relay, int fd)
{
    char buffer[RELAY_BUFFER_SIZE];
    struct record_reader reader = {0};
    struct pollfd watch = {.fd = fd, .events = POLLIN};
    while (!relay->client_left && relay_poll(relay, &watch, 1)) {
        if (watch.revents == 0)
            continue;
        const ssize_t size = read(fd, buffer, sizeof buffer);
        if (size == 0 || (size < 0 && errno != EAGAIN))
            return false;
        if (size > 0 && take_records(relay, &reader, (struct piece){buffer, (size_t)size}))
            return true;
    }
    return false;
}

void fastcgi_run(struct relay *relay)
{
    const bool has_body = request_has_body(relay->call->request);
    const int fd =
        socket(relay->call->route->app->endpoint.address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        relay_fail(relay, 502, "cannot reach it: %s", strerror(errno));
        return;
    }
    if (open_request(relay, fd, has_body)) {
        struct upload upload = {.relay = relay, .fd = fd, .send = send_records, .abort = hang_up};
        if (has_body && fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
            upload_start(&upload);
        const bool ended = pump(relay, fd);
        relay->stopped = relay->stopped || relay->client_left;
        upload_finish(&upload);
        if (!ended)
            relay_fail(relay, 502, "it closed the connection before it had finished");
        else
            relay_check_whole(relay, "finished");
    }
    close(fd);
}
