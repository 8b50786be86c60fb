/* When an fcgilimit will have room again, more exactly than its headers' whole seconds say. */
#pragma once

#include "fetch/attempt.h"

/* How far apart two clocks that seem to agree are assumed to be. */
constexpr int64_t CLOCK_SLACK = 10;

/* From the first answer that shows the limit. nullptr if it is not a kind that can be forecast. */
struct forecast *forecast_new(struct arena *arena, const struct quota *quota);
/* Takes in a request that the limit allowed. */
void forecast_learn(struct forecast *forecast, const struct attempt *attempt,
                    const struct quota *quota);
/*
 * When `cost` will fit, or UNSTATED if that is not known. `promised` is a time by which it is sure
 * to, or NUMBER_HUGE. The next request must not be sent before the result.
 */
int64_t forecast_ready(struct forecast *forecast, const struct attempt *attempt, int64_t cost,
                       int64_t promised);
