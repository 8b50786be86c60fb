/* One request and its response, whether they travel by FastCGI or by plain CGI. */
#pragma once

#include "gateway/lingering.h"
#include "gateway/spool.h"

/* What the web server has said since the end of the request's body. */
enum server_news { SERVER_SILENT, SERVER_SAID_ALL, SERVER_ABORTED };

struct exchange {
    const struct exchange_steps *steps;
    const char *const *params;
    int server_fd; /* that the response goes to */
    bool is_authorizer;
    bool has_no_body;                /* that is known already, so reading will not block */
    bool server_redirects;           /* the server itself follows "Location: /path" */
    const char *self;                /* in plain CGI mode, the path of this program */
    const atomic_bool *told_to_stop; /* and whether the server has sent it SIGTERM */

    /* Set by the gateway. */
    int64_t patience; /* with the client */
    uint64_t client;
    struct lingerer lingerer;
    int64_t body_deadline; /* 0 before the first read */
    bool body_was_late;
    bool body_was_read;
    bool cut_short; /* the response is incomplete, and must not be ended as if it were whole */

    /* The response on its way: see outbox.h. */
    struct text wire; /* in the server's format */
    size_t wire_sent;
    struct spool backlog; /* which follows it */
    bool is_blocked;      /* the server did not take all that it was last offered */
    bool is_closed;       /* no more of the response will be sent */
};

/* Each takes the exchange. */
struct exchange_steps {
    /* As read(2), but it fails after about `patience`. */
    ssize_t (*read)(void *exchange, char *buffer, size_t size, int64_t patience);
    /* Appends a piece of the response to `wire`. */
    void (*frame)(void *exchange, const char *bytes, size_t size);
    /* As write(2), and never blocks. */
    ssize_t (*send)(void *exchange, const char *bytes, size_t size);
    /* Ends a whole response before the request is over. The log is then the process's own. */
    void (*end)(void *exchange);
    /* Never blocks. It is worth asking when `server_fd` is readable. nullptr in plain CGI mode. */
    enum server_news (*listen)(void *exchange);
    /* An app is about to be started. May be nullptr. */
    void (*prepare)(void *exchange);
};

/* Decides the request, and answers it or has its app answer. End with outbox_finish. */
void gateway_handle(const struct limiter *limiter, struct exchange *exchange);
/* Answers with an error of ours, when there is no config to go by. */
void gateway_fail(struct exchange *exchange, int status);
