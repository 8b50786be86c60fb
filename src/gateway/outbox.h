/* The response goes to the server as fast as that takes it, and the rest waits in the spool. */
#pragma once

#include "gateway/exchange.h"

/* Never blocks. A small piece may wait for outbox_flush. */
void outbox_put(struct exchange *exchange, const char *bytes, size_t size);
/* Sends what can be sent without blocking. */
void outbox_flush(struct exchange *exchange);
/* Whether too much waits in memory. Then spill the backlog, or wait. */
bool outbox_is_full(const struct exchange *exchange);
/* Waits up to `patience` for the server to take more. Gives up on a client that is too slow. */
void outbox_wait(struct exchange *exchange, int64_t patience);
/* Gives up on a client that has taken nothing for too long, or has been dismissed. */
void outbox_check_client(struct exchange *exchange);
/* Waits until nothing is left but `wire`. */
void outbox_drain(struct exchange *exchange);
/* Sends `wire`, which has the response's end, and frees all. Returns whether all was sent. */
bool outbox_finish(struct exchange *exchange);
/* Drops what has not been framed, and all that is put from now on. */
void outbox_close(struct exchange *exchange);
