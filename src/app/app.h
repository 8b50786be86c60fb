/* Running a request's app, CGI or FastCGI, with both bodies streaming in constant memory. */
#pragma once

#include <stdatomic.h>

#include "app/route.h"

/* What the web server has said since the end of the request's body. */
enum server_news { SERVER_SILENT, SERVER_HUNG_UP, SERVER_ABORTED };

/* Where the app's answer goes. The two that return false do so when the client has gone. */
struct app_sink {
    void (*head)(void *context, struct response *response);
    bool (*body)(void *context, const char *bytes, size_t size);
    bool (*flush)(void *context);
    /* The answer is whole, though the app works on. */
    void (*end)(void *context);
    /* Makes a read of the request's body, in another thread, return. */
    void (*stop_reading)(void *context);
    /* Never blocks. It is worth asking when `server_fd`, unless that is -1, is readable. */
    enum server_news (*listen)(void *context);
    int server_fd;
    void *context;
};

struct app_call {
    const struct route *route;
    struct request *request;
    struct strings extra_env;
    bool is_plain_cgi;               /* this process will be gone when the request is over */
    const atomic_bool *told_to_stop; /* set by a signal handler; may be NULL */
    struct app_sink sink;
};

struct app_result {
    /* 0, or the status that tells what went wrong; the reason has been logged. */
    int failure;
    bool head_sent;
    bool cut_short; /* the answer has begun, and will not be whole */
    int64_t cpu_ms; /* -1 if it is not known */
    int64_t time_ms;
    int64_t bytes; /* of the response's body */
};

struct app_result app_run(const struct app_call *call);
