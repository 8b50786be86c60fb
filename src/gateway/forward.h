/* An allowed request: runs its app, passes the answer on with our headers, and settles. */
#pragma once

#include "app/app.h"
#include "gateway/exchange.h"
#include "limiter/limiter.h"

/* Fills in `settlement`. Returns 0, or the status of an error that is still to be answered. */
int forward(struct exchange *exchange, struct app_call call, const struct admission *admission,
            struct settlement *settlement);
