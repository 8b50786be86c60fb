#include "gateway/delivery.h"

#include <assert.h>

#include "util/log.h"
#include "util/number.h"

enum {
    /* Most apps finish within this, and their whole answer then takes one write. */
    FLUSH_DELAY = 10,
    /* A quick app is done before it pays to listen for an abort. */
    LISTEN_DELAY = 100,
};

void delivery_start(struct delivery *delivery, struct upload *upload)
{
    struct exchange *exchange = upload->exchange;
    *delivery = (struct delivery){
        .exchange = exchange,
        .run = upload->run,
        .upload = upload,
        .flush_at = INT64_MAX,
        .listen_at = exchange->server_fd >= 0 ? upload->run->started + LISTEN_DELAY : INT64_MAX,
        .server_fd = -1,
    };
}

static void note_write(struct delivery *delivery, bool client_took_it)
{
    if (!client_took_it)
        delivery->run->output_unwanted = true;
    app_restart_timeout(delivery->run);
}

static void listen_to_server(struct delivery *delivery)
{
    struct exchange *exchange = delivery->exchange;
    if (delivery->upload->is_reading) { /* from the same stream */
        delivery->listen_at += LISTEN_DELAY;
        return;
    }
    const enum server_news news = exchange->steps->listen(exchange);
    delivery->listen_at = INT64_MAX;
    delivery->server_fd = news == SERVER_SILENT ? exchange->server_fd : -1;
    if (news == SERVER_ABORTED)
        app_stop(delivery->run);
}

/* Does what is due on the client's side, and returns when there will be more to do. */
static struct wakeup tend_client(struct delivery *delivery)
{
    struct exchange *exchange = delivery->exchange;
    const int64_t now = clock_boot();
    if (exchange->told_to_stop != NULL && *exchange->told_to_stop)
        app_fail(delivery->run, 503, "the web server ended the request");
    if (!delivery->run->stopped && now >= delivery->flush_at) {
        delivery->flush_at = INT64_MAX;
        note_write(delivery, exchange->steps->flush(exchange));
    }
    if (!delivery->run->stopped && now >= delivery->listen_at)
        listen_to_server(delivery);
    return (struct wakeup){.at = min64(delivery->flush_at, delivery->listen_at),
                           .fd = delivery->server_fd};
}

/* Waits for the next piece of the body, or if `piece` is NULL for the head. */
static bool pull(struct delivery *delivery, struct piece *piece)
{
    enum app_progress progress = APP_NOT_YET;
    while (progress == APP_NOT_YET) {
        struct wakeup wakeup = tend_client(delivery);
        progress = piece != NULL ? app_read_body(delivery->run, &wakeup, piece)
                                 : app_read_head(delivery->run, &wakeup);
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

bool delivery_head(struct delivery *delivery, struct response *response)
{
    struct upload *upload = delivery->upload;
    if (!pull(delivery, NULL))
        return false;
    if (upload->is_reading && body_must_come_first(delivery->run->call.request) &&
        !upload_hurry(upload))
        return false;
    *response = delivery->run->response;
    return true;
}

bool delivery_next(struct delivery *delivery, struct piece *piece)
{
    assert(delivery->has_begun && !delivery->has_ended);
    if (pull(delivery, piece))
        return true;
    delivery->has_ended = delivery->run->stage == APP_WORKING_ON && upload_hurry(delivery->upload);
    if (delivery->has_ended)
        delivery->exchange->steps->end(delivery->exchange);
    return false;
}

void delivery_send(struct delivery *delivery, struct piece piece)
{
    struct exchange *exchange = delivery->exchange;
    note_write(delivery, exchange->steps->write(exchange, piece.bytes, piece.size));
    delivery->has_begun = true;
    delivery->flush_at = min64(delivery->flush_at, delivery->run->last_heard + FLUSH_DELAY);
}

static const char *name_for_log(const struct route *route)
{
    if (route->failure == 0 && route->app->fastcgi != NULL)
        return route->app->fastcgi;
    return *route->script != '\0' ? route->script : "-";
}

void delivery_finish(const struct delivery *delivery, const struct app_result *result)
{
    if (result->failure == 0)
        return;
    const bool is_whole = delivery->has_ended || result->is_whole;
    delivery->exchange->cut_short = delivery->has_begun && !is_whole;
    const char *outcome = is_whole ? "had answered in full before" : "cut short with";
    /* A client chooses the script's name, and must not get to write a line of ours with it. */
    struct text name = {0};
    text_printable(&name, name_for_log(delivery->run->call.route), " %");
    log_line("%s %d for %.500s: %s", delivery->has_begun ? outcome : "answered", result->failure,
             name.bytes, result->reason);
    text_free(&name);
}
