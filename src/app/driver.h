/* What differs between running a CGI program and being a FastCGI client, and what both use. */
#pragma once

#include "app/app.h"

struct app_driver {
    /* Sets the run's input and watches, or fails it. */
    void (*start)(struct app_run *run);
    /* A piece of the request's body, or with size 0 its end. */
    void (*queue_input)(struct app_run *run, const char *bytes, size_t size);
    /* The next output, which may be none. It logs errors, and moves the stage on. */
    struct piece (*read)(struct app_run *run, struct wakeup *wakeup);
    /* Ends an app that was stopped, and parts from any other. May be nullptr. */
    void (*let_go)(struct app_run *run);
    /* Fails the run if it ended badly, or before the part of its answer that is `missing`. */
    void (*judge)(struct app_run *run, const char *missing);
};

extern const struct app_driver cgi_driver, fastcgi_driver;

/* Waits for the run's watches. False if none has an event, or the run has stopped. */
bool app_poll(struct app_run *run, struct wakeup *wakeup);
void close_fd(int *fd);

/* "NAME=value" up to a nullptr: the request's params but for unsafe ones, then the app's `env`. */
const char **environment_for(const struct app_call *call);
/* For a CGI program, up to a nullptr. The first is the file to run. */
const char **arguments_for(const struct app_call *call);

/* Spoils the piece. */
void errors_log(struct error_stream *stream, struct piece piece);
/*
 * Takes over a pipe that a script's background job still holds, and logs what comes until the job
 * lets go. Were it closed, the job's next word would end it with SIGPIPE.
 */
void errors_adopt(int fd);
