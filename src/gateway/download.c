#include "gateway/download.h"

#include <assert.h>

#include "util/log.h"
#include "util/number.h"

enum {
    /* Most apps finish within this, and their whole answer then takes one write. */
    FLUSH_DELAY = 10,
    /* A quick app is done before it pays to listen for an abort. */
    LISTEN_DELAY = 100,
};

void download_start(struct download *download, struct upload *upload)
{
    struct exchange *exchange = upload->exchange;
    *download = (struct download){
        .exchange = exchange,
        .run = upload->run,
        .upload = upload,
        .flush_at = INT64_MAX,
        .listen_at = exchange->server_fd >= 0 ? upload->run->started + LISTEN_DELAY : INT64_MAX,
        .server_fd = -1,
    };
}

static void note_write(struct download *download, bool client_took_it)
{
    if (!client_took_it)
        download->run->output_unwanted = true;
    app_restart_timeout(download->run);
}

static void listen_to_server(struct download *download)
{
    struct exchange *exchange = download->exchange;
    if (download->upload->is_reading) { /* from the same stream */
        download->listen_at += LISTEN_DELAY;
        return;
    }
    const enum server_news news = exchange->steps->listen(exchange);
    download->listen_at = INT64_MAX;
    download->server_fd = news == SERVER_SILENT ? exchange->server_fd : -1;
    if (news == SERVER_ABORTED)
        app_stop(download->run);
}

/* Does what is due on the client's side, and returns when there will be more to do. */
static struct wakeup tend_client(struct download *download)
{
    struct exchange *exchange = download->exchange;
    const int64_t now = clock_boot();
    if (exchange->told_to_stop != NULL && *exchange->told_to_stop)
        app_fail(download->run, 503, "the web server ended the request");
    if (!download->run->stopped && now >= download->flush_at) {
        download->flush_at = INT64_MAX;
        note_write(download, exchange->steps->flush(exchange));
    }
    if (!download->run->stopped && now >= download->listen_at)
        listen_to_server(download);
    return (struct wakeup){.at = min64(download->flush_at, download->listen_at),
                           .fd = download->server_fd};
}

/* Waits for the next piece of the body, or if `piece` is NULL for the head. */
static bool pull(struct download *download, struct piece *piece)
{
    enum app_progress progress = APP_NOT_YET;
    while (progress == APP_NOT_YET) {
        struct wakeup wakeup = tend_client(download);
        progress = piece != NULL ? app_read_body(download->run, &wakeup, piece)
                                 : app_read_head(download->run, &wakeup);
        if (wakeup.by_fd)
            listen_to_server(download);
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

bool download_head(struct download *download, struct response *response)
{
    struct upload *upload = download->upload;
    if (!pull(download, NULL))
        return false;
    if (upload->is_reading && body_must_come_first(download->run->call.request) &&
        !upload_hurry(upload))
        return false;
    *response = download->run->response;
    return true;
}

bool download_next(struct download *download, struct piece *piece)
{
    assert(download->has_begun && !download->has_ended);
    if (pull(download, piece))
        return true;
    download->has_ended = download->run->stage == APP_WORKING_ON && upload_hurry(download->upload);
    if (download->has_ended)
        download->exchange->steps->end(download->exchange);
    return false;
}

void download_send(struct download *download, struct piece piece)
{
    struct exchange *exchange = download->exchange;
    note_write(download, exchange->steps->write(exchange, piece.bytes, piece.size));
    download->has_begun = true;
    download->flush_at = min64(download->flush_at, download->run->last_heard + FLUSH_DELAY);
}

static const char *name_for_log(const struct route *route)
{
    if (route->failure == 0 && route->app->fastcgi != NULL)
        return route->app->fastcgi;
    return *route->script != '\0' ? route->script : "-";
}

void download_finish(const struct download *download, const struct app_result *result)
{
    if (result->failure == 0)
        return;
    const bool is_whole = download->has_ended || result->is_whole;
    download->exchange->cut_short = download->has_begun && !is_whole;
    const char *outcome = is_whole ? "had answered in full before" : "cut short with";
    /* A client chooses the script's name, and must not get to write a line of ours with it. */
    struct text name = {0};
    text_printable(&name, name_for_log(download->run->call.route), " %");
    log_line("%s %d for %.500s: %s", download->has_begun ? outcome : "answered", result->failure,
             name.bytes, result->reason);
    text_free(&name);
}
