/* What running a CGI and a FastCGI app share: the way from the app to the client, and the clock. */
#pragma once

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "app/app.h"
#include "app/chunks.h"
#include "app/errors.h"

enum { RELAY_BUFFER_SIZE = 64 * 1024, RELAY_WATCHES_MAX = 3 };

struct relay {
    const struct app_call *call;
    const char *name; /* of the script or the socket, for the log */
    struct app_result result;
    bool stopped;     /* it failed or was aborted: end the app */
    bool client_left; /* nobody takes its output any more */
    bool answered;    /* the client has all of it, and the app works on */

    int64_t started;
    _Atomic int64_t last_heard;
    struct text head;
    int interim_heads;
    struct response response;
    struct chunk_reader chunks;
    int64_t unflushed_since; /* 0 if all has been sent on */
    int64_t output_closed;   /* when, or 0 */
    int64_t first_listen;    /* when; 0 once the server's descriptor is watched, or never will be */
    int server_fd;           /* -1 unless it is watched */
    /* While a upload runs, for a server that must be rid of the body before it hears the head. */
    bool body_is_coming;
    atomic_bool body_wanted_now;
    atomic_bool body_is_taken;
    sem_t body_taken;

    struct error_stream errors;
};

void relay_init(struct relay *relay, const struct app_call *call);
void relay_free(struct relay *relay);
/* Stops the relay and logs why. Only the first failure counts. */
void relay_fail(struct relay *relay, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Waits for the app, or for news. False once the relay has stopped, which a timeout also does. */
bool relay_poll(struct relay *relay, struct pollfd *fds, size_t count);
/* Spoils `bytes`. */
void relay_output(struct relay *relay, char *bytes, size_t size);
/* The app has closed its output and is still running. If it stays so, the answer is ended. */
void relay_output_closed(struct relay *relay);
/* The app has no more to say. Fails the relay if that was not a whole answer, which `how` it ended.
 */
void relay_check_whole(struct relay *relay, const char *how);
