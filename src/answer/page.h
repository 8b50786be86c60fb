/* The answers that are ours: refusals and errors, as problem+json, HTML or text. */
#pragma once

#include "limiter/limiter.h"

struct page {
    int status;
    const char *type; /* of the content, or NULL */
    bool is_private;
    struct text headers;
    struct text body;
};

/* `decision` is a refusal or a ban. */
struct page page_of_refusal(const struct decision *decision, struct request *request);
/* `decision` may be NULL. */
struct page page_of_error(int status, const struct decision *decision,
                          const struct request *request);
/* Appends the whole CGI response, and frees the page. */
void page_finish(struct page *page, const struct request *request, struct text *out);

int refusal_status(const struct decision *decision);
/* A sentence or two for the client. */
const char *refusal_detail(const struct decision *decision);
void header_add(struct text *head, const char *name, const char *value);
void status_add(struct text *head, int status, const char *reason);
