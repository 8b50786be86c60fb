/* The five algorithms on random traffic, against models that keep every charge and add them up. */
#include "gauge.h"

enum { RUNS = 120, STEPS = 300, CHARGES_MAX = 4000 };

struct model {
    struct rate rate;
    struct past {
        int64_t time; /* by the wall clock */
        int64_t cost;
        int64_t receipt;
    } charges[CHARGES_MAX];
    int count;
};

static struct model model;

/* From `first` up to, but not including, `end`. */
static int64_t charged(int64_t first, int64_t end)
{
    int64_t sum = 0;
    for (int i = model.count - 1; i >= 0 && model.charges[i].time >= first; i--)
        sum += model.charges[i].time < end ? model.charges[i].cost : 0;
    return sum;
}

/* In 1/window of a token. */
static int64_t tokens_held(int64_t now)
{
    const int64_t full = model.rate.burst * model.rate.window;
    int64_t tokens = full;
    int64_t then = NEW_YEAR;
    for (int i = 0; i < model.count; then = model.charges[i++].time) {
        tokens = min64(full, tokens + (model.charges[i].time - then) * model.rate.amount);
        tokens -= model.charges[i].cost * model.rate.window;
    }
    return min64(full, tokens + (now - then) * model.rate.amount);
}

/* Until all that came before has drained, in 1/amount of a millisecond. */
static int64_t backlog(int64_t now)
{
    int64_t drained = 0;
    for (int i = 0; i < model.count; i++) {
        const int64_t starts = max64(drained, model.charges[i].time * model.rate.amount);
        drained = starts + model.charges[i].cost * model.rate.window;
    }
    return max64(drained - now * model.rate.amount, 0);
}

/* In a leaky bucket, whether `cost` requests of cost 1 would all be taken. */
static bool has_room(int64_t now, int64_t cost)
{
    const struct rate *rate = &model.rate;
    const int64_t start = now - now % rate->window;
    switch (rate->algorithm) {
    case SLIDING_LOG:
        return charged(now - rate->window + 1, now + 1) + cost <= rate->amount;
    case FIXED_WINDOW:
        return charged(start, now + 1) + cost <= rate->amount;
    case SLIDING_COUNTER: {
        const int64_t weighed = charged(start - rate->window, start) * (start + rate->window - now);
        return weighed / rate->window + charged(start, now + 1) + cost <= rate->amount;
    }
    case TOKEN_BUCKET:
        return tokens_held(now) >= cost * rate->window;
    default:
        return backlog(now) + (cost - 1) * rate->window <=
               min64(rate->wait * rate->amount, rate->queue * rate->window);
    }
}

static bool allows(int64_t now, int64_t cost)
{
    return has_room(now, model.rate.algorithm == LEAKY_BUCKET ? 1 : cost);
}

static void check_standing(struct gauge *gauge)
{
    const int64_t now = gauge->at.wall;
    const struct standing standing = gauge_standing(gauge, 0);
    assert_true(standing.remaining == 0 || has_room(now, standing.remaining));
    assert_false(has_room(now, standing.remaining + 1));
    if (standing.rises == 0) {
        assert_int_equal(standing.remaining, standing.capacity);
        return;
    }
    assert_false(has_room(now + standing.rises - 1, standing.remaining + 1));
    assert_true(has_room(now + standing.rises, standing.remaining + 1));
}

static void check_retry(struct gauge *gauge, int64_t cost, int64_t retry)
{
    const int64_t now = gauge->at.wall;
    if (retry == RETRY_NEVER) {
        assert_false(allows(now + 365 * DAY, cost));
        return;
    }
    assert_true(retry > 0 && allows(now + retry, cost) && !allows(now + retry - 1, cost));
    assert_true(gauge_judge(gauge, retry, cost).allowed);
    assert_false(gauge_judge(gauge, retry - 1, cost).allowed);
    const int64_t in_seconds = divide_up(retry, SECOND) * SECOND;
    assert_true(gauge_judge(gauge, in_seconds, cost).allowed);
    assert_false(gauge_judge(gauge, in_seconds - SECOND, cost).allowed);
}

static void remember(const struct gauge *gauge, int64_t cost)
{
    assert_true(model.count < CHARGES_MAX);
    model.charges[model.count++] = (struct past){gauge->at.wall, cost, gauge->receipt};
}

static void check_request(struct gauge *gauge, int64_t cost)
{
    const struct verdict verdict = gauge_take(gauge, cost);
    assert_int_equal(verdict.allowed, allows(gauge->at.wall, cost));
    if (verdict.allowed) {
        const bool leaky = model.rate.algorithm == LEAKY_BUCKET;
        const int64_t delay = leaky ? divide_up(backlog(gauge->at.wall), model.rate.amount) : 0;
        assert_int_equal(verdict.delay, delay);
        remember(gauge, cost);
    } else {
        check_retry(gauge, cost, verdict.retry);
    }
    check_standing(gauge);
}

/* A bucket cannot tell which charge has drained, so only the others are given anything back. */
static void correct_a_charge(struct gauge *gauge)
{
    if (model.count == 0 || model.rate.algorithm >= TOKEN_BUCKET || random_between(0, 3) == 0) {
        const int64_t debt = random_between(1, model.rate.amount / 4 + 2);
        gauge_charge(gauge, debt);
        remember(gauge, debt);
        return;
    }
    struct past *past = &model.charges[random_between(max64(model.count - 60, 0), model.count - 1)];
    const int64_t returned = random_between(min64(past->cost, 1), past->cost);
    gauge_give_back(gauge, past->receipt, returned);
    past->cost -= returned;
}

/* From the first charge of any stretch to its last. */
static void check_never_over(void)
{
    const struct rate *rate = &model.rate;
    for (int first = 0; first < model.count; first++) {
        int64_t sum = 0;
        for (int last = first; last < model.count; last++) {
            const struct past *past = &model.charges[last];
            const int64_t span = past->time - model.charges[first].time;
            const int64_t refill = span * rate->amount / rate->window;
            const int64_t windows = span / rate->window + (rate->algorithm == SLIDING_LOG ? 1 : 2);
            sum += past->cost;
            if (rate->algorithm == LEAKY_BUCKET)
                assert_true(sum - past->cost <= rate->queue + refill);
            else if (rate->algorithm == TOKEN_BUCKET)
                assert_true(sum <= rate->burst + refill);
            else
                assert_true(sum <= windows * rate->amount);
        }
    }
}

static struct gauge *start_run(struct rate rate)
{
    model.rate = rate;
    model.count = 0;
    return gauge_start(rate);
}

static struct rate random_rate(enum algorithm algorithm)
{
    static const int64_t windows[] = {1, 2, 7, 333, SECOND, 9973, MINUTE, HOUR};
    const int64_t amount = random_between(1, random_between(0, 1) ? 8 : 200);
    struct rate rate = rate_of(algorithm, amount, windows[random_between(0, 7)]);
    rate.burst = random_between(1, 2 * amount);
    rate.queue = random_between(0, 2 * amount);
    rate.wait = random_between(0, 2 * rate.window);
    return rate;
}

static void run_traffic(enum algorithm algorithm, bool with_corrections)
{
    struct gauge *gauge = start_run(random_rate(algorithm));
    const struct rate *rate = &gauge->rate;
    for (int step = 0; step < STEPS; step++) {
        const bool pause = random_between(0, 60) == 0;
        const bool costly = random_between(0, 20) == 0;
        gauge_wait(gauge, random_between(0, 2 * rate->window / (pause ? 1 : rate->amount) + 1));
        if (with_corrections && random_between(0, 5) == 0)
            correct_a_charge(gauge);
        check_request(gauge, random_between(1, costly ? rate->amount + 1 : 3));
    }
    if (!with_corrections)
        check_never_over();
}

static void check_algorithm(enum algorithm algorithm)
{
    for (uint64_t run = 0; run < RUNS; run++) {
        random_seed(run);
        run_traffic(algorithm, run % 2 == 1);
    }
}

TEST(sliding_log_follows_its_model)
{
    check_algorithm(SLIDING_LOG);
}

TEST(fixed_window_follows_its_model)
{
    check_algorithm(FIXED_WINDOW);
}

TEST(sliding_counter_follows_its_model)
{
    check_algorithm(SLIDING_COUNTER);
}

TEST(token_bucket_follows_its_model)
{
    check_algorithm(TOKEN_BUCKET);
}

TEST(leaky_bucket_follows_its_model)
{
    check_algorithm(LEAKY_BUCKET);
}

TEST(a_log_of_many_pages_follows_its_model)
{
    random_seed(1);
    struct gauge *gauge = start_run(rate_of(SLIDING_LOG, 1500, MINUTE));
    for (int step = 0; step < 3000; step++) {
        gauge_wait(gauge, random_between(0, step == 2000 ? MINUTE : 100));
        if (step % 10 == 0 && step > 1500)
            correct_a_charge(gauge);
        check_request(gauge, random_between(1, step % 50 == 49 && step > 1000 ? 1500 : 2));
    }
    assert_true(gauge->pages_made > 60);
}

static int64_t reads_to_take(struct gauge *gauge, int64_t cost)
{
    gauge->page_reads = 0;
    gauge_take(gauge, cost);
    return gauge->page_reads;
}

TEST(a_decision_reads_few_pages_of_a_long_log)
{
    struct gauge *gauge = gauge_start(rate_of(SLIDING_LOG, 16000, 16 * SECOND));
    for (int i = 0; i < 16000; i++, gauge_wait(gauge, 1))
        assert_int_equal(reads_to_take(gauge, 1), 0);
    for (int i = 0; i < 4000; i++, gauge_wait(gauge, 1))
        assert_in_range(reads_to_take(gauge, 1), 1, 2);
    for (int64_t cost = 500; cost <= 16000; cost += 500)
        assert_in_range(reads_to_take(gauge, cost), 1, 30);
    gauge_wait(gauge, 15 * SECOND);
    assert_in_range(reads_to_take(gauge, 1), 1, 30);
    assert_int_equal(gauge_standing(gauge, 0).used, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sliding_log_follows_its_model),
        cmocka_unit_test(fixed_window_follows_its_model),
        cmocka_unit_test(sliding_counter_follows_its_model),
        cmocka_unit_test(token_bucket_follows_its_model),
        cmocka_unit_test(leaky_bucket_follows_its_model),
        cmocka_unit_test(a_log_of_many_pages_follows_its_model),
        cmocka_unit_test(a_decision_reads_few_pages_of_a_long_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
