/* Deciding only: the web server asks, and then serves the request by itself. */
#pragma once

#include "answer/reply.h"
#include "limiter/limiter.h"

/* Charges the request, unless the server has asked about it before. */
struct decision authorize_decide(const struct limiter *limiter, struct request *request);
struct reply authorize_pass(const struct decision *decision);

/*
 * nginx turns any refusal but a 403 into a 500, and drops its body. So it gets a 403 with the
 * true answer packed in a header, and hands that back in FCGILIMIT_ANSWER to have it unpacked.
 * What was `logged` goes along, as only that second request can have an error log of its own.
 */
void authorize_pack(struct reply *refusal, const struct request *request, const char *logged);
/* False if there is no such answer. */
bool authorize_unpack(const struct request *request, struct text *out);
