/* An allowed request: runs its app, passes the answer on with our headers, and settles. */
#pragma once

#include "app/route.h"
#include "gateway/exchange.h"

/* Fills in `settlement`. Returns 0, or the status of an error that is still to be answered. */
int forward(struct exchange *exchange, struct request *request, const struct route *route,
            const struct admission *admission, struct settlement *settlement);
