#include "app/upload.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/thread.h"

enum {
    PIECE_SIZE = 32 * 1024,
    /* A child that the app left behind may hold its input open, and never read it. */
    LOOK_INTERVAL = 50,
    /* For a client to finish sending what the app did not want. */
    DRAIN_PATIENCE = 10000,
};

static void announce_all_taken(struct upload *upload)
{
    if (!atomic_exchange(&upload->relay->body_is_taken, true))
        sem_post(&upload->relay->body_taken);
}

static void spool_if_wanted(struct upload *upload)
{
    if (!upload->relay->body_wanted_now || upload->relay->body_is_taken)
        return;
    char piece[PIECE_SIZE];
    for (ssize_t size;
         (size = request_read(upload->relay->call->request, piece, sizeof piece)) > 0;) {
        upload->relay->last_heard = clock_boot();
        if (upload->spool_error != 0)
            continue;
        if (upload->spool == NULL)
            upload->spool = file_scratch();
        if (upload->spool == NULL || fwrite(piece, (size_t)size, 1, upload->spool) != 1)
            upload->spool_error = errno;
    }
    if (upload->spool != NULL && fseek(upload->spool, 0, SEEK_SET) != 0)
        upload->spool_error = errno;
    announce_all_taken(upload);
}

/* As request_read. */
static ssize_t next_piece(struct upload *upload, char piece[PIECE_SIZE])
{
    spool_if_wanted(upload);
    const size_t size = upload->spool != NULL ? fread(piece, 1, PIECE_SIZE, upload->spool) : 0;
    if (upload->spool_error != 0 || (upload->spool != NULL && ferror(upload->spool)))
        return -1;
    return size > 0 ? (ssize_t)size : request_read(upload->relay->call->request, piece, PIECE_SIZE);
}

bool upload_write(struct upload *upload, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(upload->fd, (const char *)bytes + done, size - done);
        if (written > 0) {
            done += (size_t)written;
            upload->relay->last_heard = clock_boot();
        } else if (errno != EAGAIN || upload->app_is_done) {
            return false;
        } else {
            spool_if_wanted(upload);
            poll(&(struct pollfd){.fd = upload->fd, .events = POLLOUT}, 1, LOOK_INTERVAL);
        }
    }
    return true;
}

static void *feed(void *argument)
{
    struct upload *upload = argument;
    long long missing = request_content_length(upload->relay->call->request);
    char piece[PIECE_SIZE];
    bool wanted = true;
    ssize_t size = 0;
    /* What the app does not want is still read: some servers take no answer until it is. */
    while ((size = next_piece(upload, piece)) > 0) {
        missing -= size;
        wanted = wanted && upload->send(upload, piece, (size_t)size);
    }
    announce_all_taken(upload);
    if (size < 0 || missing > 0) {
        upload->body_broke = wanted && !upload->app_is_done;
        if (upload->body_broke)
            upload->abort(upload);
    } else if (wanted) {
        upload->send(upload, "", 0);
    }
    sem_post(&upload->done);
    return NULL;
}

void upload_start(struct upload *upload)
{
    sem_init(&upload->done, 0, 0);
    sem_init(&upload->relay->body_taken, 0, 0);
    upload->relay->body_is_coming = thread_start(&upload->thread, feed, upload);
    if (!upload->relay->body_is_coming)
        relay_fail(upload->relay, 503, "cannot start a thread for the body: %s", strerror(errno));
}

void upload_finish(struct upload *upload)
{
    if (!upload->relay->body_is_coming)
        return;
    const struct app_sink *sink = &upload->relay->call->sink;
    upload->app_is_done = true;
    if (!thread_wait(&upload->done, upload->relay->stopped ? LOOK_INTERVAL : DRAIN_PATIENCE))
        sink->stop_reading(sink->context);
    pthread_join(upload->thread, NULL);
    if (upload->spool != NULL)
        fclose(upload->spool);
    if (upload->spool_error != 0)
        relay_fail(upload->relay, 503, "cannot keep the body in $TMPDIR or /var/tmp: %s",
                   strerror(upload->spool_error));
    else if (upload->body_broke && request_is_too_large(upload->relay->call->request))
        relay_fail(upload->relay, 413, "the request's body is over FCGILIMIT_MAX_BODY");
    else if (upload->body_broke)
        relay_fail(upload->relay, 400, "the request's body broke off");
}
