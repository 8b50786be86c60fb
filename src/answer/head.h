/* The head of an answer: its status, our cookies, and the headers that tell of quotas. */
#pragma once

#include "limiter/decision.h"

/* By which an app reports a cost. The client never sees it. */
#define COST_HEADER "X-RateLimit-Cost"

void header_add(struct text *head, const char *name, const char *value);
void header_add_number(struct text *head, const char *name, int64_t value);
void status_add(struct text *head, int status, const char *reason);
/* RateLimit, X-RateLimit and Retry-After. `response` is the app's, or nullptr for a reply of ours.
 */
void quota_headers(struct text *head, const struct decision *decision,
                   const struct response *response);
/* The quota, and the window in seconds, that describe a reading. A cap on slots has no window. */
int64_t policy_quota(const struct decision *decision, const struct reading *reading,
                     int64_t *window);
/* The app's whole head, with ours added. Some servers follow "Location: /path" by themselves. */
struct text head_of_response(const struct decision *decision, struct request *request,
                             const struct response *response, bool server_redirects);
