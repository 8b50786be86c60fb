#include "app/feeder.h"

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

static void announce_all_taken(struct feeder *feeder)
{
    if (!atomic_exchange(&feeder->relay->body_is_taken, true))
        sem_post(&feeder->relay->body_taken);
}

static void spool_if_wanted(struct feeder *feeder)
{
    if (!feeder->relay->body_wanted_now || feeder->relay->body_is_taken)
        return;
    char piece[PIECE_SIZE];
    for (ssize_t size;
         (size = request_read(feeder->relay->call->request, piece, sizeof piece)) > 0;) {
        feeder->relay->last_heard = clock_boot();
        if (feeder->spool_error != 0)
            continue;
        if (feeder->spool == NULL)
            feeder->spool = file_scratch();
        if (feeder->spool == NULL || fwrite(piece, (size_t)size, 1, feeder->spool) != 1)
            feeder->spool_error = errno;
    }
    if (feeder->spool != NULL && fseek(feeder->spool, 0, SEEK_SET) != 0)
        feeder->spool_error = errno;
    announce_all_taken(feeder);
}

/* As request_read. */
static ssize_t next_piece(struct feeder *feeder, char piece[PIECE_SIZE])
{
    spool_if_wanted(feeder);
    const size_t size = feeder->spool != NULL ? fread(piece, 1, PIECE_SIZE, feeder->spool) : 0;
    if (feeder->spool_error != 0 || (feeder->spool != NULL && ferror(feeder->spool)))
        return -1;
    return size > 0 ? (ssize_t)size : request_read(feeder->relay->call->request, piece, PIECE_SIZE);
}

bool feeder_write(struct feeder *feeder, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(feeder->fd, (const char *)bytes + done, size - done);
        if (written > 0) {
            done += (size_t)written;
            feeder->relay->last_heard = clock_boot();
        } else if (errno != EAGAIN || feeder->app_is_done) {
            return false;
        } else {
            spool_if_wanted(feeder);
            poll(&(struct pollfd){.fd = feeder->fd, .events = POLLOUT}, 1, LOOK_INTERVAL);
        }
    }
    return true;
}

static void *feed(void *argument)
{
    struct feeder *feeder = argument;
    long long missing = request_content_length(feeder->relay->call->request);
    char piece[PIECE_SIZE];
    bool wanted = true;
    ssize_t size = 0;
    /* What the app does not want is still read: some servers take no answer until it is. */
    while ((size = next_piece(feeder, piece)) > 0) {
        missing -= size;
        wanted = wanted && feeder->send(feeder, piece, (size_t)size);
    }
    announce_all_taken(feeder);
    if (size < 0 || missing > 0) {
        feeder->body_broke = wanted && !feeder->app_is_done;
        if (feeder->body_broke)
            feeder->abort(feeder);
    } else if (wanted) {
        feeder->send(feeder, "", 0);
    }
    sem_post(&feeder->done);
    return NULL;
}

void feeder_start(struct feeder *feeder)
{
    sem_init(&feeder->done, 0, 0);
    sem_init(&feeder->relay->body_taken, 0, 0);
    feeder->relay->body_is_coming = thread_start(&feeder->thread, feed, feeder);
    if (!feeder->relay->body_is_coming)
        relay_fail(feeder->relay, 503, "cannot start a thread for the body: %s", strerror(errno));
}

void feeder_finish(struct feeder *feeder)
{
    if (!feeder->relay->body_is_coming)
        return;
    const struct app_sink *sink = &feeder->relay->call->sink;
    feeder->app_is_done = true;
    if (!thread_wait(&feeder->done, feeder->relay->stopped ? LOOK_INTERVAL : DRAIN_PATIENCE))
        sink->stop_reading(sink->context);
    pthread_join(feeder->thread, NULL);
    if (feeder->spool != NULL)
        fclose(feeder->spool);
    if (feeder->spool_error != 0)
        relay_fail(feeder->relay, 503, "cannot keep the body in $TMPDIR or /var/tmp: %s",
                   strerror(feeder->spool_error));
    else if (feeder->body_broke && request_is_too_large(feeder->relay->call->request))
        relay_fail(feeder->relay, 413, "the request's body is over FCGILIMIT_MAX_BODY");
    else if (feeder->body_broke)
        relay_fail(feeder->relay, 400, "the request's body broke off");
}
