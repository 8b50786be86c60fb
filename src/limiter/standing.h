/* How a decision is told: in headers, in `explain` and in `replay --each`. */
#pragma once

#include "limiter/limiter.h"

/* Whether the client may be told how the charge stands. */
bool charge_is_shown(const struct charge *charge);
/* Whether it was refused for want of a slot, so that its numbers are about slots. */
bool charge_lacked_slot(const struct charge *charge);
/* The most that can be available. */
int64_t charge_capacity(const struct charge *charge);
int64_t charge_available(const struct charge *charge);

/* The charge that refused, else the shown one nearest to exhaustion, else NULL. */
const struct charge *decision_tightest(const struct decision *decision);
/* Whole seconds, rounded up; -1 if no retry would pass. */
int64_t decision_retry_seconds(const struct decision *decision);
