#include "store/tier.h"

#include <stdio.h>

#include "util/log.h"

static const char *const titles[TIERS] = {"Redis", "the store", "memory"};

bool tier_is_failing(const struct tier *tier)
{
    return host_health(tier->host, tier->name)->failing_since != 0;
}

static void log_failure(const struct tier *tier, const char *problem)
{
    const struct health *health = host_health(tier->host, tier->name);
    if (tier->is_quiet ||
        !log_once(tier->host, LOG_STORE_FAILS, health->recoveries * TIERS + tier->name))
        return;
    char shared[SHARED_STRING_SIZE];
    if (problem == nullptr)
        problem = shared_string_get(&health->problem, shared) ? shared : "see fcgilimit status";
    log_line("%s is failing, so on_error applies: %s", titles[tier->name], problem);
}

void tier_count_error(const struct tier *tier, const char *problem)
{
    host_health(tier->host, tier->name)->errors++;
    log_failure(tier, problem);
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
    atomic_compare_exchange_strong(&health->failing_since, &(int64_t){}, clock_wall());
    log_failure(tier, problem);
}

void tier_succeed(const struct tier *tier)
{
    struct health *health = host_health(tier->host, tier->name);
    if (health->failing_since == 0 || atomic_exchange(&health->failing_since, 0) == 0 ||
        tier->is_quiet || !log_once(tier->host, LOG_STORE_WORKS, tier->name))
        return;
    health->recoveries++;
    log_line("%s works again", titles[tier->name]);
}

bool tier_lock_table(const struct tier *tier)
{
    const bool locked = table_lock(host_table(tier->host), host_member(tier->host), tier->timeout);
    if (!locked)
        tier_fail(tier, "a process that is changing the host's table does not finish");
    return locked;
}
