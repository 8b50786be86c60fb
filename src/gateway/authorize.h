/* Deciding only: the web server asks, and then serves the request by itself. */
#pragma once

#include "answer/reply.h"
#include "limiter/limiter.h"

/*
 * Charges the request, unless the server has asked about it before.
 *
 * nginx, which does not use FastCGI's authorizer role, turns any refusal but a 403 into a 500, and
 * drops its body. So it gets a 403 with the true answer packed in a header, and hands that back.
 */
struct reply authorize(const struct limiter *limiter, struct request *request, bool is_authorizer);
/* Appends the answer that was handed back in FCGILIMIT_ANSWER. False if there is none. */
bool authorize_unpack(const struct request *request, struct text *out);
