/* What running a CGI and a FastCGI app share: the way from the app to the client, and the clock. */
#pragma once

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "app/app.h"

enum { RELAY_BUFFER_SIZE = 64 * 1024 };

struct relay {
    const struct app_call *call;
    const char *name; /* of the script or the socket, for the log */
    struct app_result result;
    bool stopped; /* it failed or the client has gone: end the app */

    int64_t started;
    _Atomic int64_t last_heard;
    struct text head;
    struct response response;
    int64_t unflushed_since; /* 0 if all has been sent on */
    /* While a feeder runs, for a server that must be rid of the body before it hears the head. */
    bool body_is_coming;
    atomic_bool body_wanted_now;
    sem_t body_taken;

    size_t errors_logged;
    size_t mark_matched; /* see relay_errors */
};

void relay_init(struct relay *relay, const struct app_call *call);
void relay_free(struct relay *relay);
/* Stops the relay and logs why. Only the first failure counts. */
void relay_fail(struct relay *relay, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Waits for the app. False once the relay has stopped, which a timeout also does. */
bool relay_poll(struct relay *relay, struct pollfd *fds, size_t count);
void relay_output(struct relay *relay, const char *bytes, size_t size);
void relay_errors(struct relay *relay, char *bytes, size_t size);
