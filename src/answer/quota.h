/* The RateLimit, X-RateLimit and Retry-After headers. */
#pragma once

#include "limiter/limiter.h"

/* `response` is the app's, or NULL for an answer of our own. */
void quota_headers(struct text *head, const struct decision *decision,
                   const struct response *response);
/* The quota and the window in seconds that describe a charge. A cap on slots has no window. */
int64_t policy_quota(const struct decision *decision, const struct charge *charge, int64_t *window);
