#include "store/tier.h"

#include <stdio.h>

#include "util/log.h"

static const char *const titles[TIERS] = {"Redis", "the store", "memory"};

bool tier_is_failing(const struct tier *tier)
{
    return host_health(tier->host, tier->name)->failing_since != 0;
}

void tier_log_failure(const struct tier *tier, const char *problem)
{
    if (!tier->is_quiet && log_once(tier->host, LOG_STORE_FAILS, tier->name))
        log_line("%s is failing, so on_error applies: %s", titles[tier->name], problem);
}

void tier_fail(const struct tier *tier, const char *format, ...)
{
    char problem[2 * SHARED_STRING_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    struct health *health = host_health(tier->host, tier->name);
    shared_string_set(&health->problem, problem);
    atomic_compare_exchange_strong(&health->failing_since, &(int64_t){0}, clock_wall());
    tier_log_failure(tier, problem);
}

void tier_succeed(const struct tier *tier)
{
    if (tier_is_failing(tier) &&
        atomic_exchange(&host_health(tier->host, tier->name)->failing_since, 0) != 0 &&
        !tier->is_quiet && log_once(tier->host, LOG_STORE_WORKS, tier->name))
        log_line("%s works again", titles[tier->name]);
}
