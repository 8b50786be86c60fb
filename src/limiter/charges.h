/* Which limits apply to a request, and at what cost. */
#pragma once

#include "limiter/limiter.h"

void charges_find(struct decision *decision, struct request *request);
/* Adds the limit's charge, and its ceiling if it has one. `request` is NULL for a command. */
void charges_add(struct decision *decision, struct request *request, const struct limit *limit,
                 int64_t cost);
/* What one address may use under a limit whose values can be invented. */
struct rate ceiling_rate(const struct limit *limit, struct rate rate);
