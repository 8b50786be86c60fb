/* A reply is an answer of our own. Refusals and errors are problem+json, an HTML page or text. */
#pragma once

#include "limiter/decision.h"

struct reply {
    int status;
    const char *type; /* of the content, or nullptr */
    bool is_private;
    struct text headers;
    struct text body;
};

/* `decision` is a refusal or a ban. */
struct reply reply_of_refusal(const struct decision *decision, struct request *request);
/* The waiting page, for a decision that `overflows`. */
struct reply reply_of_waiting(const struct decision *decision, struct request *request);
/* `decision` may be nullptr. */
struct reply reply_of_error(int status, const struct decision *decision,
                            const struct request *request);
/* Appends the whole CGI response, and frees the reply. */
void reply_finish(struct reply *reply, const struct request *request, struct text *out);

int refusal_status(const struct decision *decision);
/* A sentence or two for the client. */
const char *refusal_detail(const struct decision *decision);
