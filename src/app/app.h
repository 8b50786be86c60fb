/*
 * One run of an app, CGI or FastCGI, in constant memory. It knows nothing of the client. The caller
 * owns the run, and takes it through
 *
 *     app_start -> app_read_head -> app_read_body ... -> app_wait -> app_finish
 *
 * Whenever it waits, it gives the app more of the request's body, which must be there to be read.
 * Once a run has stopped, the other steps are quick.
 */
#pragma once

#include <poll.h>

#include "app/output.h"
#include "app/packets.h"
#include "app/route.h"

enum { APP_BUFFER_SIZE = 64 * 1024 };

struct app_call {
    const struct route *route;
    struct request *request;
    struct strings extra_env;
    bool is_plain_cgi; /* this process will be gone when the request is over */
    char *buffer;      /* of APP_BUFFER_SIZE bytes, for the output */
};

struct app_result {
    int failure; /* 0, or the status that tells what went wrong */
    const char *reason;
    bool is_whole;  /* after a failure: the body had all that its head promised */
    int64_t cpu_ms; /* -1 if it is not known */
    int64_t memory; /* the most that any of its processes took, in bytes; 0 if that is not known */
    int64_t time_ms;
    int64_t bytes; /* of the response's body */
};

enum app_stage {
    APP_WRITING,
    APP_WORKING_ON, /* a CGI program has closed its output, and has not exited */
    APP_EXITED,     /* or has ended its FastCGI request */
    APP_DIED,       /* by a signal, or by closing its connection */
};

enum app_watch { WATCH_OUTPUT, WATCH_ERRORS, WATCH_EXIT, WATCH_INPUT, WATCH_CALLER, WATCHES };

/* An app's standard error, on its way to the log. Starts zeroed. */
struct error_stream {
    size_t logged;
    size_t mark_matched;
};

struct app_run {
    struct app_call call;
    const struct app_driver *driver; /* nullptr if the app could not be started */
    struct app_result result;
    enum app_stage stage;
    bool stopped;         /* it failed, or the caller gave it up; it is to be ended */
    bool output_unwanted; /* the caller sets it: nobody takes the answer any more */
    int64_t started;
    int64_t last_heard;
    int64_t output_closed; /* when, or 0 */
    struct pollfd watches[WATCHES];

    int input; /* -1 if there is no body. For FastCGI it is the output's socket. */
    struct text queued_input;
    size_t input_sent;
    bool input_has_ended; /* its end is queued, or the app takes no more */

    struct text head;
    int interim_heads;
    struct response response; /* its status is 0 until the head has come */
    struct piece after_head;
    struct chunk_reader chunks;
    struct error_stream errors;

    pid_t pid; /* CGI */
    int dribbles;
    int64_t rest_until;
    struct packet_reader packets; /* FastCGI */
    struct piece received;
};

/* What else ends a wait for the app, so that the caller can see to its own work. */
struct wakeup {
    int64_t at;
    struct pollfd watch; /* its `revents` are set */
};

enum app_progress { APP_NOT_YET, APP_READY, APP_ENDED };

void app_start(struct app_run *run, const struct app_call *call);
/* Each waits at most once. When the head is ready, it is in `run->response`. */
enum app_progress app_read_head(struct app_run *run, struct wakeup *wakeup);
/* The piece is not empty, and lasts until the next call. */
enum app_progress app_read_body(struct app_run *run, struct wakeup *wakeup, struct piece *piece);
/* Waits at most once for an app that works on. */
void app_wait(struct app_run *run, struct wakeup *wakeup);
/* Ends an app that was stopped, frees the run, and judges how it ended. */
struct app_result app_finish(struct app_run *run);

/* Stops the run. Only the first failure counts. */
[[gnu::format(printf, 3, 4)]]
void app_fail(struct app_run *run, int status, const char *format, ...);
/* The caller has kept the app waiting for this long, which is not held against it. */
void app_excuse(struct app_run *run, int64_t duration);
