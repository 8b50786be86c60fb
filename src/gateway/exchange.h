/* One request and its response, whether they travel by FastCGI or by plain CGI. */
#pragma once

#include <stdatomic.h>

#include "limiter/limiter.h"

/* What the web server has said since the end of the request's body. */
enum server_news { SERVER_SILENT, SERVER_HUNG_UP, SERVER_ABORTED };

struct exchange {
    const struct exchange_steps *steps;
    const char *const *params;
    int server_fd; /* that the response goes to */
    bool is_authorizer;
    bool server_redirects;           /* the server itself follows "Location: /path" */
    const char *self;                /* in plain CGI mode, the path of this program */
    const atomic_bool *told_to_stop; /* and whether the server has sent it SIGTERM */

    /* Set by the gateway. */
    bool body_was_read;
    bool cut_short; /* the response is incomplete, and must not be ended as if it were whole */
};

/* Each takes the exchange. `write` and `flush` return false when the client has gone. */
struct exchange_steps {
    ssize_t (*read)(void *exchange, char *buffer, size_t size);
    bool (*write)(void *exchange, const char *bytes, size_t size);
    bool (*flush)(void *exchange);
    /* Ends a whole response before the request is over. The log is then the process's own. */
    void (*end)(void *exchange);
    /* Makes a `read` in another thread return. */
    void (*stop_reading)(void *exchange);
    /* Never blocks. It is worth asking when `server_fd` is readable. NULL in plain CGI mode. */
    enum server_news (*listen)(void *exchange);
    /* Bounds each later read and write. */
    void (*set_patience)(void *exchange, int64_t patience);
};

/* Decides the request, and answers it or has its app answer. */
void gateway_handle(const struct limiter *limiter, struct exchange *exchange);
/* Answers with an error of ours, when there is no config to go by. */
void gateway_fail(struct exchange *exchange, int status);
