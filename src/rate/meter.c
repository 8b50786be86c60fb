#include "rate/meter.h"

#include "rate/algorithm.h"
#include "util/number.h"

static const struct algorithm_steps *steps(const struct meter *meter)
{
    static const struct algorithm_steps *const by_algorithm[] = {
        [SLIDING_LOG] = &log_steps,        [FIXED_WINDOW] = &window_steps,
        [SLIDING_COUNTER] = &window_steps, [TOKEN_BUCKET] = &bucket_steps,
        [LEAKY_BUCKET] = &bucket_steps,
    };
    return by_algorithm[meter->rate->algorithm];
}

static int64_t capacity(const struct rate *rate)
{
    if (rate->amount == 0)
        return 0;
    if (rate->algorithm == LEAKY_BUCKET)
        return leaky_capacity(rate);
    return rate->algorithm == TOKEN_BUCKET ? rate->burst : rate->amount;
}

void meter_open(struct meter *meter, const struct rate *rate, struct moment at,
                const struct record *record, const struct segments *segments)
{
    static const struct record empty;
    meter->rate = rate;
    meter->segments = segments;
    meter->at = at;
    steps(meter)->open(meter, record->expires > at.now ? record : &empty);
}

struct verdict meter_judge(const struct meter *meter, int64_t cost)
{
    if (cost == 0)
        return (struct verdict){.allowed = true};
    /* In a leaky bucket a request waits for those before it. Its cost is the next one's wait. */
    const bool leaky = meter->rate->algorithm == LEAKY_BUCKET;
    const int64_t most_used = capacity(meter->rate) - (leaky ? 1 : cost);
    if (most_used < 0)
        return (struct verdict){.retry = RETRY_NEVER};
    if (steps(meter)->used(meter) > most_used)
        return (struct verdict){.retry = steps(meter)->time_until(meter, most_used)};
    return (struct verdict){.allowed = true, .delay = leaky ? leaky_delay(meter) : 0};
}

struct balance meter_balance(const struct meter *meter)
{
    const int64_t room = capacity(meter->rate);
    const int64_t used = steps(meter)->used(meter);
    const int64_t counted = min64(used, room);
    return (struct balance){
        .capacity = room,
        .used = used,
        .remaining = room - counted,
        .rises = counted > 0 ? steps(meter)->time_until(meter, counted - 1) : 0,
    };
}

int64_t meter_charge(struct meter *meter, int64_t cost)
{
    return steps(meter)->charge(meter, min64(cost, RATE_AMOUNT_MAX));
}

void meter_give_back(struct meter *meter, int64_t receipt, int64_t cost)
{
    steps(meter)->give_back(meter, receipt, cost);
}

void meter_detach(struct meter *meter)
{
    if (steps(meter)->detach != nullptr)
        steps(meter)->detach(meter);
}

void meter_save(const struct meter *meter, struct record *record)
{
    record->size = 0;
    steps(meter)->save(meter, record);
}
