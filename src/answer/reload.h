/* Whether a page reloads itself. It does only while that may help, and never for ever. */
#pragma once

#include "limiter/decision.h"

enum reload {
    RELOAD_USELESS,
    RELOAD_YES,
    RELOAD_NO_COOKIE,     /* it has reloaded, and our cookie did not come back */
    RELOAD_OTHER_ADDRESS, /* the cookie came back, but from another address */
    RELOAD_ENOUGH,
};

/* `*cookie` becomes a value for Set-Cookie, or nullptr. */
enum reload reload_of_waiting_page(const struct store *store, const struct request *request,
                                   const char **cookie);
/* A refusal reloads if the plan's cookie that it sets may get the browser in. */
enum reload reload_of_refusal(const struct decision *decision, struct request *request);
