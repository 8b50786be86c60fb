#include "limiter/decision.h"

#include <assert.h>

#include "util/number.h"

const char *const refusal_names[] = {"none", "rate", "ban", "busy", "store"};

struct ruling *decision_revise(struct decision *copy)
{
    struct ruling *rulings = arena_alloc(copy->arena, copy->rulings.count * sizeof *rulings);
    for (size_t i = 0; i < copy->rulings.count; i++)
        rulings[i] = copy->rulings.items[i];
    copy->rulings.items = rulings;
    return rulings;
}

static int64_t ruling_delay(const struct ruling *ruling)
{
    return max64(ruling->own.verdict.delay, ruling->ceiling.verdict.delay);
}

void decision_conclude(struct decision *decision)
{
    const struct reading *refuser = nullptr;
    int64_t delay = 0;
    for (size_t i = 0; i < decision->rulings.count; i++) {
        const struct ruling *ruling = &decision->rulings.items[i];
        if (!ruling->limit->dry_run)
            delay = max64(delay, ruling_delay(ruling));
        if (ruling_refuses(ruling) &&
            (refuser == nullptr || ruling_reading(ruling)->verdict.retry > refuser->verdict.retry))
            refuser = ruling_reading(ruling);
    }
    decision->refuser = refuser;
    decision->answer = refuser != nullptr ? ANSWER_REFUSE : ANSWER_PASS;
    decision->retry = refuser != nullptr ? refuser->verdict.retry : 0;
    decision->delay = refuser != nullptr ? 0 : delay;
}

/* By how many more such requests they have room for, and then by how soon that rises. */
static bool is_tighter(const struct reading *reading, const struct reading *other)
{
    const int64_t room = reading->balance.remaining / max64(reading->cost, 1);
    const int64_t other_room = other->balance.remaining / max64(other->cost, 1);
    return room != other_room ? room < other_room : reading->balance.rises > other->balance.rises;
}

const struct reading *decision_tightest(const struct decision *decision)
{
    const struct reading *tightest = decision->refuser;
    for (size_t i = 0; i < decision->rulings.count && decision->refuser == nullptr; i++) {
        const struct reading *reading = &decision->rulings.items[i].own;
        if (reading_is_shown(reading) && (tightest == nullptr || is_tighter(reading, tightest)))
            tightest = reading;
    }
    return tightest;
}

int64_t decision_retry_seconds(const struct decision *decision)
{
    assert(decision->answer != ANSWER_PASS);
    return decision->retry == RETRY_NEVER ? -1 : max64(divide_up(decision->retry, SECOND), 1);
}

enum outcome ruling_outcome(const struct decision *decision, const struct ruling *ruling,
                            bool waited)
{
    if (ruling_objects(ruling))
        return ruling->limit->dry_run ? OUTCOME_WOULD_REFUSE : OUTCOME_REFUSED;
    if (decision->answer != ANSWER_PASS)
        return OUTCOMES;
    const bool delayed = ruling_delay(ruling) > 0 || (waited && ruling->own.quota->slots > 0);
    return delayed && !ruling->limit->dry_run ? OUTCOME_DELAYED : OUTCOME_ALLOWED;
}

bool reading_is_shown(const struct reading *reading)
{
    const struct limit *limit = reading->quota->limit;
    if (limit->dry_run || reading->refusal == REFUSED_STORE)
        return false;
    /* The last two would tell of other people's traffic. */
    return reading->refusal != NOT_REFUSED ||
           (reading->is_metered && !limit_counts_per(limit, PER_ALL) &&
            !limit_counts_per(limit, PER_PARAM));
}

bool reading_lacked_slot(const struct reading *reading)
{
    return reading->refusal == REFUSED_BUSY && reading->quota->slots > 0;
}

int64_t reading_capacity(const struct reading *reading)
{
    const struct rate *rate = &reading->quota->rate;
    if (reading_lacked_slot(reading))
        return reading->quota->slots;
    return rate->algorithm == TOKEN_BUCKET ? reading->balance.capacity : rate->amount;
}

int64_t reading_available(const struct reading *reading)
{
    const bool shut_out = reading->refusal == REFUSED_BAN || reading->refusal == REFUSED_BUSY;
    return shut_out ? 0 : min64(reading->balance.remaining, reading_capacity(reading));
}

const char *reading_client(const struct decision *decision, const struct reading *reading)
{
    const struct bucket_quota *quota = reading->quota;
    return limit_counts_per(quota->limit, PER_ALL) ? decision->client.label : quota->label.text;
}
