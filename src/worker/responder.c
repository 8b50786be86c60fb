#include "worker/responder.h"

#include <assert.h>
#include <errno.h>
#include <fastcgi.h>
#include <fcgiapp.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "app/packets.h"
#include "gateway/outbox.h"
#include "util/log.h"
#include "util/number.h"
#include "worker/peek.h"

struct session {
    struct exchange exchange;
    FCGX_Request request;
    int fd;
    int64_t patience; /* that the socket has for a read; 0 at first */
    bool was_aborted;
    bool was_probed;
    bool has_logged;
    bool has_ended; /* the response */
};

/* The next three alone touch fields that libfcgi calls private, each for want of a call. */

/*
 * FCGX_Accept_r can only accept by itself, and then blocks in a thread until the params have come.
 * So it is told that `fd` is a kept connection. Returns whether the server asks to keep it, which
 * only FCGX_Finish_r would show, by closing a descriptor that is the pool's.
 */
static bool accept_on(FCGX_Request *request, int fd)
{
    FCGX_InitRequest(request, -1, 0);
    request->ipcFd = fd;
    request->keepConnection = 1;
    /* It fails only on what the peek has ruled out, and would then have closed `fd`. */
    if (FCGX_Accept_r(request) < 0)
        abort();
    FCGX_FreeStream(&request->out); /* see add_packets */
    FCGX_FreeStream(&request->err);
    return request->keepConnection;
}

/* FCGX_GetStr waits for all that is asked for, which would hold up a body that comes in parts. */
static size_t bytes_buffered(const FCGX_Stream *in)
{
    return (size_t)(in->stop - in->rdNext);
}

/* Returns 0 or an error. FCGX_StartFilterData also reads on, but only in a filter. */
static int read_past_end(FCGX_Stream *in)
{
    in->isClosed = false;
    const int error = FCGX_GetChar(in) == EOF ? FCGX_GetError(in) : FCGX_PROTOCOL_ERROR;
    FCGX_ClearError(in);
    in->isClosed = true;
    return error;
}

/* libfcgi reports an ABORT and a closed connection alike. */
static void note_abort(struct session *session, int error)
{
    if (error == FCGX_PROTOCOL_ERROR &&
        poll(&(struct pollfd){.fd = session->fd, .events = POLLRDHUP}, 1, 0) == 0)
        session->was_aborted = true;
}

/*
 * A request that waits need not keep the stream's buffer. If more came into it with the body,
 * libfcgi answers a second BEGIN and management packets as it reads on, and fails at an ABORT.
 */
static void end_body(struct session *session)
{
    if (!session->exchange.has_no_body) {
        fcntl(session->fd, F_SETFL, O_NONBLOCK);
        note_abort(session, read_past_end(session->request.in));
        fcntl(session->fd, F_SETFL, 0);
    }
    FCGX_FreeStream(&session->request.in);
}

static ssize_t read_body(void *context, char *buffer, size_t size, int64_t patience)
{
    struct session *session = context;
    FCGX_Stream *in = session->request.in;
    if (in == nullptr)
        return 0;
    if (!session->exchange.has_no_body &&
        (session->patience == 0 || llabs(patience - session->patience) > SECOND / 2))
        socket_set_patience(session->fd, session->patience = patience);
    const int first = FCGX_GetChar(in);
    if (first == EOF && FCGX_GetError(in) != 0) {
        note_abort(session, FCGX_GetError(in));
        return -1;
    }
    if (first == EOF) {
        end_body(session);
        return 0;
    }
    buffer[0] = (char)first;
    return 1 + FCGX_GetStr(buffer + 1, (int)min_size(size - 1, bytes_buffered(in)), in);
}

/* libfcgi can only write by blocking, so the packets that go out are our own. */
static void add_packets(struct session *session, int type, const void *content, size_t size)
{
    packets_write(&session->exchange.wire, session->request.requestId, type, content, size);
}

static void frame(void *context, const char *bytes, size_t size)
{
    add_packets(context, FCGI_STDOUT, bytes, size);
}

static ssize_t send_now(void *context, const char *bytes, size_t size)
{
    return send(((struct session *)context)->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void write_log(void *context, const char *bytes, size_t size)
{
    struct session *session = context;
    if (size == 0)
        return;
    session->has_logged = true;
    add_packets(session, FCGI_STDERR, bytes, size);
    if (!session->exchange.is_blocked)
        outbox_flush(&session->exchange);
}

/* Over TCP, only a write tells a server that has gone from one that has no more to say. */
static void probe(struct session *session)
{
    const FCGI_UnknownTypeBody harmless = {};
    packets_write(&session->exchange.wire, FCGI_NULL_REQUEST_ID, FCGI_UNKNOWN_TYPE,
                  (const char *)&harmless, sizeof harmless);
    outbox_flush(&session->exchange);
    session->was_probed = true;
}

static enum server_news listen_to_server(void *context)
{
    struct session *session = context;
    if (session->was_aborted)
        return SERVER_ABORTED;
    if (session->exchange.is_blocked) /* an answer to it would land inside a packet */
        return SERVER_SILENT;
    const enum peeked found = peek_beside(session->fd, session->request.requestId);
    session->was_aborted = found == PEEKED_ABORT;
    if (found == PEEKED_BROKEN && !session->was_probed)
        probe(session);
    return session->was_aborted      ? SERVER_ABORTED
           : found == PEEKED_NOTHING ? SERVER_SILENT
                                     : SERVER_SAID_ALL;
}

/* nginx takes a closed connection for the end of an answer. No server does so with this packet. */
static void break_off(struct session *session)
{
    static const char invalid[FCGI_HEADER_LEN] = {};
    text_add(&session->exchange.wire, invalid, sizeof invalid);
    if (!session->exchange.is_closed)
        return;
    /* Nobody will wait for room. A Unix socket can be given more, and TCP can end in an error. */
    setsockopt(session->fd, SOL_SOCKET, SO_SNDBUF, &(int){INT_MAX}, sizeof(int));
    setsockopt(session->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

/* Returns whether the connection could take another request. */
static bool end_request(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    assert(!session->has_ended);
    session->has_ended = true;
    outbox_drain(exchange);
    log_attach(nullptr);
    const bool is_whole = !exchange->cut_short || session->was_aborted;
    if (is_whole) {
        if (session->has_logged)
            add_packets(session, FCGI_STDERR, "", 0);
        add_packets(session, FCGI_STDOUT, "", 0);
        const FCGI_EndRequestBody end = {.protocolStatus = FCGI_REQUEST_COMPLETE};
        add_packets(session, FCGI_END_REQUEST, &end, sizeof end);
    } else {
        break_off(session);
    }
    return outbox_finish(exchange) && is_whole;
}

/* This thread stays with the app, so the server must not send its next request here. */
static void end_early(void *context)
{
    struct session *session = context;
    end_request(session);
    shutdown(session->fd, SHUT_WR);
}

bool responder_serve(const struct responder *responder, int fd, bool has_no_body)
{
    static const struct exchange_steps steps = {read_body,        frame,  send_now, end_early,
                                                listen_to_server, nullptr};
    struct session session = {.fd = fd};
    FCGX_Request *request = &session.request;
    const bool server_keeps = accept_on(request, fd);

    struct exchange *exchange = &session.exchange;
    *exchange = (struct exchange){
        .steps = &steps,
        .params = (const char *const *)request->envp,
        .server_fd = fd,
        .is_authorizer = request->role == FCGI_AUTHORIZER,
        .has_no_body = has_no_body,
        .server_redirects = responder->was_spawned,
    };
    const struct log_sink sink = {write_log, &session};
    const struct lease lease = reloader_acquire(responder->reloader);
    log_attach(&sink);
    gateway_handle(&lease.limiter, exchange);

    const bool keep =
        !session.has_ended && end_request(&session) && server_keeps && exchange->body_was_read;
    lingering_end(&exchange->lingerer);
    FCGX_Free(request, 0);
    reloader_release(&lease);
    return keep;
}
