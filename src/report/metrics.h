/* The Prometheus text format. No label holds a client. */
#pragma once

#include "limiter/limiter.h"

void metrics_write(struct text *out, const struct limiter *limiter, struct arena *arena);
