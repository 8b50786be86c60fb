/* Whether to try again, and after how long. No I/O, no clock and no dice. */
#pragma once

#include "fetch/outcome.h"

struct retry_policy {
    int64_t retries;
    int64_t backoff;
    int64_t max_backoff;
};

enum retry_rule { RETRY_NOT, RETRY_IF_REPEATABLE, RETRY_ALWAYS };

enum retry_rule retry_rule_for(const struct outcome *outcome);
bool method_is_idempotent(const char *method);
/* The pause after `retried` earlier retries, with full jitter from the random number `luck`. */
int64_t retry_pause(const struct retry_policy *policy, int64_t retried, uint64_t luck);
