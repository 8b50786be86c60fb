/* The dashboard: one page of HTML, with no script and nothing from elsewhere. */
#pragma once

#include "limiter/limiter.h"

void dashboard_write(struct text *out, const struct limiter *limiter, struct arena *arena);
