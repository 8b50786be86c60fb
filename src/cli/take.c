#include "answer/reply.h"
#include "cli/command.h"
#include "config/value.h"
#include "util/number.h"

enum {
    EXIT_REFUSED = 1,
    /* A reset or a refund can end a long wait early. */
    LOOK_INTERVAL = 5000,
};

/* Returns an exit status, or -1 if it has waited and is to try again. */
static int try_to_take(struct invocation *invocation, const struct limit *limit, int64_t cost,
                       struct arena *arena)
{
    const bool waits = invocation->options[OPTION_WAIT] != nullptr;
    const struct decision decision =
        limiter_take(&invocation->limiter, arena, invocation->arguments.items[1], limit, cost,
                     waits ? DECIDE_PATIENT : 0);
    /* Memory may be this process's alone, and would then let every script through. */
    if (decision.tier == TIER_MEMORY ||
        (decision.refuser != nullptr && decision.refuser->refusal == REFUSED_STORE)) {
        limiter_cancel(&decision);
        return fail_of_store(invocation);
    }
    if (decision.answer != ANSWER_PASS && waits && decision.retry != RETRY_NEVER) {
        clock_sleep(min64(decision.retry, LOOK_INTERVAL));
        return -1;
    }
    limiter_tally(&(struct admission){.decision = decision});
    if (decision.answer != ANSWER_PASS)
        return fail(EXIT_REFUSED, "%s", refusal_detail(&decision));
    clock_sleep(decision.delay);
    return EX_OK;
}

int command_take(struct invocation *invocation)
{
    const struct limit *limit = find_limit(invocation, invocation->arguments.items[0]);
    if (limit == nullptr)
        return EX_USAGE;
    if (limit->allowances.count == 1 && !limit->allowances.items[0].has_rate)
        return fail(EX_USAGE, "limit %s has no rate to take from", limit->name);
    if (limit->per.count > 1 || limit_counts_per(limit, PER_FINGERPRINT))
        return fail(EX_USAGE,
                    "limit %s counts by several things at once, which one CLIENT cannot name",
                    limit->name);
    int64_t cost = limit->costs.rest;
    const char *given = invocation->options[OPTION_COST];
    const char *problem = given != nullptr ? value_amount(given, &cost) : nullptr;
    if (problem != nullptr)
        return fail(EX_USAGE, "--cost %s: %s", given, problem);
    int status = -1;
    while (status < 0) {
        struct arena arena = {};
        status = try_to_take(invocation, limit, cost, &arena);
        arena_free(&arena);
    }
    return status;
}
