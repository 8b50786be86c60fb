#include "app/feeder.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/thread.h"

enum {
    PIECE_SIZE = 32 * 1024,
    /* A child that the app left behind may hold its input open, and never read it. */
    LOOK_INTERVAL = 50,
    /* For a client to finish sending what the app did not want. */
    DRAIN_PATIENCE = 10000,
};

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
            poll(&(struct pollfd){.fd = feeder->fd, .events = POLLOUT}, 1, LOOK_INTERVAL);
        }
    }
    return true;
}

static void *feed(void *argument)
{
    struct feeder *feeder = argument;
    struct request *request = feeder->relay->call->request;
    long long missing = request_content_length(request);
    char piece[PIECE_SIZE];
    bool wanted = true;
    ssize_t size = 0;
    /* What the app does not want is still read: some servers take no answer until it is. */
    while ((size = request_read(request, piece, sizeof piece)) > 0) {
        missing -= size;
        wanted = wanted && feeder->send(feeder, piece, (size_t)size);
    }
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
    feeder->running = thread_start(&feeder->thread, feed, feeder);
    if (!feeder->running)
        relay_fail(feeder->relay, 503, "cannot start a thread for the body: %s", strerror(errno));
}

void feeder_finish(struct feeder *feeder)
{
    if (!feeder->running)
        return;
    const struct app_sink *sink = &feeder->relay->call->sink;
    feeder->app_is_done = true;
    if (!thread_wait(&feeder->done, feeder->relay->stopped ? LOOK_INTERVAL : DRAIN_PATIENCE))
        sink->stop_reading(sink->context);
    pthread_join(feeder->thread, NULL);
    if (feeder->body_broke)
        relay_fail(feeder->relay, 400, "the request's body broke off");
}
