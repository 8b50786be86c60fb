/*
 * Our cookies. Each value is some numbers, each with a dot after it, and then a signature.
 *
 *     fcgilimit_PLAN=EXPIRY.SIGNATURE            for one address, unless the app's login granted it
 *     fcgilimit=ID.SINCE.RENEWED.SIGNATURE       from the waiting page, for any address
 *     fcgilimit-pass=ID.SINCE.RENEWED.SIGNATURE  from its button
 *
 * The pass has a name of its own, so that a waiting page which comes late cannot replace it.
 */
#pragma once

#include "client/client.h"

/* How long the request's cookie for `plan` is still good; 0 if it has no true one. */
int64_t cookie_time_left(const struct store *store, const struct request *request,
                         const struct client *client, const struct plan *plan);
/* The better plan that the client would be in if it kept our cookies, or nullptr. */
const struct plan *cookie_plan_on_offer(const struct config *config, const struct client *client,
                                        struct request *request);
/* How long ago its cookie for `plan` says that it was set, true or not; -1 if it has none. */
int64_t cookie_claimed_age(const struct request *request, const struct plan *plan);
/* The values of Set-Cookie headers for plans. `response` is the app's, or nullptr for a refusal. */
struct strings cookies_to_set(const struct config *config, const struct store *store,
                              const struct client *client, struct request *request,
                              const struct response *response);

struct visitor visitor_of_request(const struct config *config, const struct store *store,
                                  struct request *request, const struct client *client);
/*
 * How long ago the waiting page last set its cookie. -1 if it has none, and INT64_MAX if the button
 * has been pressed since.
 */
int64_t visitor_time_waiting(const struct store *store, const struct request *request);
/* For the waiting page's Set-Cookie. One who has a cookie stays who they are. */
const char *visitor_cookie(const struct store *store, const struct request *request);

enum { TICKET_SIZE = 45 };

/* What the page's form holds, so that a browser with no cookies can show that it saw the page. */
const char *visitor_ticket(const struct store *store, const struct request *request);
/* The button was pressed. Returns a value for Set-Cookie, or nullptr. */
const char *visitor_press(const struct store *store, const struct request *request,
                          const char *ticket);

/* Counts a page that would reload in a browser with none of our cookies, until one comes back. */
int64_t cookieless_reloads(const struct store *store, const struct request *request);
