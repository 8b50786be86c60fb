#include "worker/responder.h"

#include <assert.h>
#include <errno.h>
#include <fastcgi.h>
#include <fcgiapp.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "gateway/exchange.h"
#include "util/log.h"
#include "util/number.h"

/* For each piece of a body that is read before any app's own timeout applies. */
#define BODY_PATIENCE (30 * SECOND)

enum { UNBLOCKED_WRITE_MAX = 8 * 1024 };

struct session {
    struct exchange exchange;
    FCGX_Request request;
    int fd;
    bool has_no_body;
    bool has_patience;
    atomic_bool body_ended;
    atomic_bool was_aborted;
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

static void set_patience(void *context, int64_t patience)
{
    struct session *session = context;
    socket_set_patience(session->fd, patience);
    session->has_patience = true;
}

/* libfcgi reports an ABORT and a closed connection alike. */
static void note_abort(struct session *session, int error)
{
    if (error == FCGX_PROTOCOL_ERROR &&
        poll(&(struct pollfd){.fd = session->fd, .events = POLLRDHUP}, 1, 0) == 0)
        session->was_aborted = true;
}

static ssize_t read_body(void *context, char *buffer, size_t size)
{
    struct session *session = context;
    FCGX_Stream *in = session->request.in;
    if (!session->has_patience && !session->has_no_body)
        set_patience(session, BODY_PATIENCE);
    const int first = FCGX_GetChar(in);
    if (first == EOF) {
        note_abort(session, FCGX_GetError(in));
        session->body_ended = FCGX_GetError(in) == 0;
        return session->body_ended ? 0 : -1;
    }
    buffer[0] = (char)first;
    return 1 + FCGX_GetStr(buffer + 1, (int)min_size(size - 1, bytes_buffered(in)), in);
}

static bool write_to(struct session *session, FCGX_Stream *stream, const char *bytes, size_t size)
{
    if (!session->has_patience && size > UNBLOCKED_WRITE_MAX)
        set_patience(session, BODY_PATIENCE);
    return FCGX_PutStr(bytes, (int)size, stream) >= 0 && FCGX_GetError(stream) == 0;
}

static bool write_out(void *context, const char *bytes, size_t size)
{
    struct session *session = context;
    return write_to(session, session->request.out, bytes, size);
}

static bool flush_out(void *context)
{
    FCGX_Stream *out = ((struct session *)context)->request.out;
    FCGX_FFlush(out);
    return FCGX_GetError(out) == 0;
}

static void write_log(void *context, const char *bytes, size_t size)
{
    struct session *session = context;
    write_to(session, session->request.err, bytes, size);
    FCGX_FFlush(session->request.err);
}

static void stop_reading(void *context)
{
    shutdown(((struct session *)context)->fd, SHUT_RD);
}

/* libfcgi answers a second BEGIN and management packets as it reads, and fails at an ABORT. */
static enum server_news listen_to_server(void *context)
{
    struct session *session = context;
    if (session->body_ended && !session->was_aborted) {
        fcntl(session->fd, F_SETFL, O_NONBLOCK);
        const int error = read_past_end(session->request.in);
        fcntl(session->fd, F_SETFL, 0);
        if (error == 0 || error == EAGAIN)
            return SERVER_SILENT;
        note_abort(session, error);
    }
    return session->was_aborted ? SERVER_ABORTED : SERVER_HUNG_UP;
}

/* nginx takes a closed connection for the end of an answer. No server does so with this packet. */
static void break_off(struct session *session)
{
    static const char invalid[FCGI_HEADER_LEN] = {0};
    flush_out(session);
    send(session->fd, invalid, sizeof invalid, MSG_NOSIGNAL);
}

/* Returns whether the connection could take another request. */
static bool end_request(struct session *session)
{
    if (!session->has_no_body) /* then more may have come with the body, and be owed an answer */
        listen_to_server(session);
    assert(!session->has_ended);
    session->has_ended = true;
    if (!session->exchange.cut_short || session->was_aborted)
        return FCGX_FClose(session->request.err) == 0 && FCGX_FClose(session->request.out) == 0;
    break_off(session);
    return false;
}

/* This thread stays with the app, so the server must not send its next request here. */
static void end_early(void *context)
{
    struct session *session = context;
    log_attach(NULL);
    end_request(session);
    shutdown(session->fd, SHUT_WR);
}

bool responder_serve(const struct responder *responder, int fd, bool has_no_body)
{
    static const struct exchange_steps steps = {
        read_body, write_out, flush_out, end_early, stop_reading, listen_to_server, set_patience};
    struct session session = {.fd = fd, .has_no_body = has_no_body};
    FCGX_Request *request = &session.request;
    const bool server_keeps = accept_on(request, fd);

    struct exchange *exchange = &session.exchange;
    *exchange = (struct exchange){
        .steps = &steps,
        .params = (const char *const *)request->envp,
        .server_fd = fd,
        .is_authorizer = request->role == FCGI_AUTHORIZER,
        .server_redirects = responder->was_spawned,
    };
    const struct log_sink sink = {write_log, &session};
    const struct lease lease = reloader_acquire(responder->reloader);
    log_attach(&sink);
    gateway_handle(&lease.limiter, exchange);
    log_attach(NULL);

    const bool keep =
        !session.has_ended && end_request(&session) && server_keeps && exchange->body_was_read;
    FCGX_Free(request, 0);
    reloader_release(&lease);
    return keep;
}
