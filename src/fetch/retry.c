#include "fetch/retry.h"

#include <string.h>

#include "util/alloc.h"
#include "util/number.h"

enum retry_rule retry_rule_for(const struct outcome *outcome)
{
    /* A refused request did nothing. After the others, nobody knows. */
    if (outcome_is_refusal(outcome))
        return RETRY_ALWAYS;
    if (outcome->status == 408 || outcome->status / 100 == 5)
        return RETRY_IF_REPEATABLE;
    return outcome->is_transient && outcome->status < 400 ? RETRY_IF_REPEATABLE : RETRY_NOT;
}

bool method_is_idempotent(const char *method)
{
    static const char *const methods[] = {"GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE"};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcmp(method, methods[i]) == 0)
            return true;
    }
    return false;
}

int64_t retry_pause(const struct retry_policy *policy, int64_t retried, uint64_t luck)
{
    enum { DOUBLINGS_MAX = 59 };
    const int64_t growth = INT64_C(1) << min64(retried, DOUBLINGS_MAX);
    const int64_t longest =
        min64(multiply_divide(policy->backoff, growth, 1).whole, policy->max_backoff);
    return (int64_t)(luck % (uint64_t)(longest + 1));
}
