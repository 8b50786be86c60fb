#include "limiter/standing.h"

#include "util/number.h"

bool charge_lacked_slot(const struct charge *charge)
{
    return charge->refusal == REFUSED_BUSY && charge->slots > 0;
}

int64_t charge_capacity(const struct charge *charge)
{
    if (charge_lacked_slot(charge))
        return charge->slots;
    return charge->rate.algorithm == TOKEN_BUCKET ? charge->standing.capacity : charge->rate.amount;
}

int64_t charge_available(const struct charge *charge)
{
    const bool shut_out = charge->refusal == REFUSED_BAN || charge->refusal == REFUSED_BUSY;
    return shut_out ? 0 : min64(charge->standing.remaining, charge_capacity(charge));
}

bool charge_is_shown(const struct charge *charge)
{
    const struct limit *limit = charge->limit;
    if (limit->dry_run || charge->refusal == REFUSED_STORE)
        return false;
    /* These would tell of other people's traffic. */
    const bool is_private = charge->role != ROLE_CEILING && !limit_counts_per(limit, PER_ALL) &&
                            !limit_counts_per(limit, PER_PARAM);
    return charge->refusal != NOT_REFUSED || (charge_has_rate(charge) && is_private);
}

/* How many more such requests it has room for. */
static int64_t room_in(const struct charge *charge)
{
    return charge->standing.remaining / max64(charge->cost, 1);
}

const struct charge *decision_tightest(const struct decision *decision)
{
    const struct charge *tightest = decision->refuser;
    for (size_t i = 0; i < decision->charges.count && decision->refuser == NULL; i++) {
        const struct charge *charge = &decision->charges.items[i];
        if (charge_is_shown(charge) && (tightest == NULL || room_in(charge) < room_in(tightest) ||
                                        (room_in(charge) == room_in(tightest) &&
                                         charge->standing.rises > tightest->standing.rises)))
            tightest = charge;
    }
    return tightest;
}

int64_t decision_retry_seconds(const struct decision *decision)
{
    return decision->retry == RETRY_NEVER ? -1 : max64(divide_up(decision->retry, SECOND), 1);
}
