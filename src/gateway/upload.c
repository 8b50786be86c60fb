#include "gateway/upload.h"

#include <stdlib.h>

#include "util/log.h"
#include "util/number.h"

static constexpr int64_t DRAIN_TIME = 10 * SECOND;

enum {
    PIECE_SIZE = 16 * 1024,
    IN_MEMORY_MAX = 64 * 1024,
    /* Bytes a second. It is what Apache's mod_reqtimeout asks. */
    LEAST_RATE = 500,
};

/* Each byte puts the deadline off, but a quick start saves up no time for a trickle. */
static ssize_t read_from_client(void *context, char *buffer, size_t size)
{
    struct exchange *exchange = context;
    int64_t now = clock_boot();
    if (exchange->body_deadline == 0)
        exchange->body_deadline = now + exchange->patience;
    const int64_t left = exchange->body_deadline - now;
    const ssize_t got = left > 0 ? exchange->steps->read(exchange, buffer, size, left) : -1;
    exchange->lingerer.last_heard = now = clock_boot();
    exchange->body_was_read = got == 0;
    exchange->body_was_late =
        got < 0 && (now >= exchange->body_deadline - SECOND || exchange->lingerer.is_dismissed);
    exchange->body_deadline = min64(exchange->body_deadline + max64(got, 0) * SECOND / LEAST_RATE,
                                    now + exchange->patience);
    return got;
}

void upload_open(struct exchange *exchange, struct request *request)
{
    request->body.source = (struct body_source){read_from_client, exchange};
}

static int refuse(int status, const char *reason)
{
    log_line("answered %d: cannot take the request's body: %s", status, reason);
    return status;
}

static int judge_size(const struct spool *spool, int64_t size)
{
    const int64_t most = spool_request_limit(spool->limiter->config->server.spool, false);
    return size > max64(most, IN_MEMORY_MAX) ? refuse(413, "it is over half of the spool") : 0;
}

static int judge_breaking_off(const struct exchange *exchange, const struct request *request)
{
    if (request_is_too_large(request))
        return refuse(413, "it is over FCGILIMIT_MAX_BODY");
    if (exchange->lingerer.is_dismissed)
        return refuse(408, "threads ran short, and its client was among the slowest");
    return exchange->body_was_late ? refuse(408, "it came too slowly for client_timeout")
                                   : refuse(400, "it broke off");
}

static int collect(struct exchange *exchange, struct request *request, struct spool *spool,
                   int64_t *size)
{
    const int64_t promised = request_content_length(request);
    int failure = judge_size(spool, promised);
    if (failure == 0 && promised > IN_MEMORY_MAX && !spool_has_room(spool, promised))
        return refuse(503, spool_problem());
    char *piece = alloc_resize(nullptr, PIECE_SIZE, 1);
    ssize_t got = 0;
    while (failure == 0 && (got = request_read(request, piece, PIECE_SIZE)) > 0) {
        text_add(&spool->memory, piece, (size_t)got);
        failure = judge_size(spool, *size += got);
        if (failure == 0 && spool->memory.size > IN_MEMORY_MAX && !spool_spill(spool))
            failure = refuse(503, spool_problem());
    }
    free(piece);
    return failure == 0 && (got < 0 || *size < promised) ? judge_breaking_off(exchange, request)
                                                         : failure;
}

int upload_collect(struct exchange *exchange, struct request *request, struct spool *spool,
                   int64_t *size)
{
    *size = 0;
    if (!request_has_body(request))
        return 0;
    const int failure = collect(exchange, request, spool, size);
    if (failure == 0)
        request->body = (struct body){.source = {spool_read, spool}};
    else
        spool_free(spool);
    return failure;
}

void upload_drain(struct exchange *exchange, struct request *request)
{
    if (exchange->body_was_read || request->body.broken)
        return;
    char *piece = alloc_resize(nullptr, PIECE_SIZE, 1);
    const int64_t deadline = clock_boot() + min64(DRAIN_TIME, exchange->patience);
    ssize_t got = 1;
    for (int64_t left; got > 0 && (left = deadline - clock_boot()) > 0;)
        got = exchange->steps->read(exchange, piece, PIECE_SIZE, left);
    exchange->body_was_read = got == 0;
    free(piece);
}
