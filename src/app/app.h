/* Running a request's app, CGI or FastCGI, with both bodies streaming in constant memory. */
#pragma once

#include <stdatomic.h>

#include "config/config.h"

/* Where the app's answer goes. The two that return false do so when the client has gone. */
struct app_sink {
    void (*head)(void *context, struct response *response);
    bool (*body)(void *context, const char *bytes, size_t size);
    bool (*flush)(void *context);
    /* Makes a read of the request's body, in another thread, return. */
    void (*stop_reading)(void *context);
    void *context;
};

struct app_call {
    const struct app *app;
    struct request *request;
    struct strings extra_env;
    const char *self;                /* in plain CGI mode, the path of this program */
    const atomic_bool *told_to_stop; /* set by a signal handler; may be NULL */
    struct app_sink sink;
};

struct app_result {
    /* 0, or the status that tells what went wrong; the reason has been logged. */
    int failure;
    bool head_sent;
    int64_t cpu_ms; /* -1 if it is not known */
    int64_t time_ms;
    int64_t bytes; /* of the response's body */
};

/* The first that matches, or NULL. */
const struct app *app_for(const struct config *config, struct request *request);
struct app_result app_run(const struct app_call *call);
