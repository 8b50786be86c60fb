/* Settings in words, for refusals, `check` and reports. Each result lives in `arena`. */
#pragma once

#include "config/config.h"

/* "100 requests", "50 MB" */
const char *describe_amount(struct arena *arena, int64_t amount, enum unit unit);
/* "100 requests per minute" */
const char *describe_rate(struct arena *arena, const struct rate *rate, enum unit unit);
/* The same, with its burst or its queue, if it has one. */
const char *describe_rate_fully(struct arena *arena, const struct rate *rate, enum unit unit);
/* "100 requests per minute per client, 4 at once" */
const char *describe_limit(struct arena *arena, const struct limit *limit);
/* "15 minutes", in the largest unit that is exact. */
const char *describe_duration(struct arena *arena, int64_t duration);
/* As a config has it after a rate's slash: "min", "15min". */
const char *describe_window(struct arena *arena, const struct rate *rate);
/* Rounded up to a unit that a person would use: "23 seconds", "14 minutes", "3 days 1 hour". */
const char *describe_wait(struct arena *arena, int64_t wait);
/* "1,234" */
const char *describe_number(struct arena *arena, int64_t number);
/* The settings of a limit that need fcgilimit to run the app, or nullptr if it has none. */
const char *describe_needs_app(struct arena *arena, const struct limit *limit);
