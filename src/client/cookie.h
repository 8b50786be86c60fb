/*
 * A plan's cookie: fcgilimit_PLAN=EXPIRY.SIGNATURE. The signature covers the plan, the expiry
 * and, unless the app's own login granted it, the client's address.
 */
#pragma once

#include "limiter/limiter.h"

/* How long the request's cookie for `plan` is still good; 0 if it has no true one. */
int64_t cookie_time_left(const struct limiter *limiter, const struct request *request,
                         const struct client *client, const struct plan *plan);

/*
 * The values of the Set-Cookie headers for an answer. `response` is the app's, or NULL for a
 * refusal. `*is_first` says that the browser had no such cookie before.
 */
struct strings cookies_to_set(const struct decision *decision, struct request *request,
                              const struct response *response, bool *is_first);
