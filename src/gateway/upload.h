/* The request's body, on its way from the client. No app starts before all of it has come. */
#pragma once

#include "gateway/exchange.h"

/* Has the request read its body from the client, who must keep up a least rate. */
void upload_open(struct exchange *exchange, struct request *request);
/*
 * Moves the body into `spool`, from which the request reads it from then on, and sets its `size`.
 * Returns 0, or the status to answer with.
 */
int upload_collect(struct exchange *exchange, struct request *request, struct spool *spool,
                   int64_t *size);
/* Drops what is left of the body, for a few seconds at most. */
void upload_drain(struct exchange *exchange, struct request *request);
