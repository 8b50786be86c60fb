#include "gateway/outbox.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "util/log.h"
#include "util/number.h"

enum { PIECE_SIZE = 32 * 1024 };

void outbox_close(struct exchange *exchange)
{
    exchange->is_closed = exchange->cut_short = true;
    spool_free(&exchange->backlog);
}

static void give_up(struct exchange *exchange, const char *reason)
{
    if (exchange->is_closed)
        return;
    outbox_close(exchange);
    log_attach(nullptr); /* the line would wait behind what the client does not take */
    log_line("cut an answer short: %s", reason);
}

/* Returns whether all of it has gone. */
static bool send_wire(struct exchange *exchange)
{
    struct text *wire = &exchange->wire;
    if (wire->size == 0)
        return true;
    const ssize_t size = exchange->steps->send(exchange, wire->bytes + exchange->wire_sent,
                                               wire->size - exchange->wire_sent);
    const bool has_left = size < 0 && errno != EAGAIN;
    if (size > 0)
        exchange->lingerer.last_heard = clock_boot();
    if (has_left)
        outbox_close(exchange);
    exchange->wire_sent += (size_t)max64(size, 0);
    exchange->is_blocked = !has_left && exchange->wire_sent < wire->size;
    if (!exchange->is_blocked) {
        text_clear(wire);
        exchange->wire_sent = 0;
    }
    return !has_left && !exchange->is_blocked;
}

static void frame_from_backlog(struct exchange *exchange)
{
    char *piece = alloc_resize(nullptr, PIECE_SIZE, 1);
    const ssize_t size = spool_read(&exchange->backlog, piece, PIECE_SIZE);
    if (size > 0)
        exchange->steps->frame(exchange, piece, (size_t)size);
    else
        give_up(exchange, "its file in the spool cannot be read");
    free(piece);
}

void outbox_flush(struct exchange *exchange)
{
    if (!exchange->is_blocked) /* it has kept up so far */
        exchange->lingerer.last_heard = clock_boot();
    while (send_wire(exchange) && !spool_is_empty(&exchange->backlog))
        frame_from_backlog(exchange);
}

void outbox_put(struct exchange *exchange, const char *bytes, size_t size)
{
    if (exchange->is_closed)
        return;
    if (exchange->is_blocked) {
        text_add(&exchange->backlog.memory, bytes, size);
        return;
    }
    exchange->steps->frame(exchange, bytes, size);
    if (exchange->wire.size >= PIECE_SIZE)
        outbox_flush(exchange);
}

bool outbox_is_full(const struct exchange *exchange)
{
    return exchange->backlog.memory.size >= PIECE_SIZE;
}

void outbox_check_client(struct exchange *exchange)
{
    if (exchange->lingerer.is_dismissed)
        give_up(exchange, "threads ran short, and its client was among the slowest");
    else if (exchange->told_to_stop != nullptr && *exchange->told_to_stop && exchange->is_blocked)
        give_up(exchange, "the web server ended the request");
    else if (exchange->is_blocked &&
             clock_boot() - exchange->lingerer.last_heard >= exchange->patience)
        give_up(exchange, "the web server took nothing of it for client_timeout");
}

void outbox_wait(struct exchange *exchange, int64_t patience)
{
    poll(&(struct pollfd){.fd = exchange->server_fd, .events = POLLOUT}, 1,
         (int)min64(patience, SECOND));
    outbox_flush(exchange);
    outbox_check_client(exchange);
}

static void linger(struct exchange *exchange)
{
    lingering_begin(&exchange->lingerer, exchange->server_fd, exchange->client);
    outbox_wait(exchange, exchange->patience);
}

void outbox_drain(struct exchange *exchange)
{
    while (!spool_is_empty(&exchange->backlog))
        linger(exchange);
}

bool outbox_finish(struct exchange *exchange)
{
    outbox_flush(exchange);
    while (exchange->is_blocked && !exchange->is_closed)
        linger(exchange);
    const bool sent = !exchange->is_closed;
    exchange->is_closed = true;
    exchange->is_blocked = false;
    lingering_end(&exchange->lingerer);
    spool_free(&exchange->backlog);
    text_free(&exchange->wire);
    exchange->wire_sent = 0;
    return sent;
}
