/*
 * A plan's cookie: fcgilimit_PLAN=EXPIRY.SIGNATURE. The signature covers the plan, the expiry
 * and, unless the app's own login granted it, the client's address.
 */
#pragma once

#include "client/client.h"

/* How long the request's cookie for `plan` is still good; 0 if it has no true one. */
int64_t cookie_time_left(const struct store *store, const struct request *request,
                         const struct client *client, const struct plan *plan);

struct visitor visitor_of_request(const struct config *config, const struct store *store,
                                  struct request *request, const struct client *client);

/* The values of Set-Cookie headers. */
struct cookies {
    const char **items;
    size_t count;
    bool is_first; /* the browser had no such cookie before */
};

/* `response` is the app's, or nullptr for a refusal. */
struct cookies cookies_to_set(const struct config *config, const struct store *store,
                              const struct client *client, struct request *request,
                              const struct response *response);
