/*
 * Random traffic, against models that keep every charge and add them up: first through one meter,
 * and then through whole decisions.
 */
#include "gauge.h"
#include "visit.h"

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

static void check_balance(struct gauge *gauge)
{
    const int64_t now = gauge->at.wall;
    const struct balance balance = gauge_balance(gauge, 0);
    assert_true(balance.remaining == 0 || has_room(now, balance.remaining));
    assert_false(has_room(now, balance.remaining + 1));
    if (balance.rises == 0) {
        assert_int_equal(balance.remaining, balance.capacity);
        return;
    }
    assert_false(has_room(now + balance.rises - 1, balance.remaining + 1));
    assert_true(has_room(now + balance.rises, balance.remaining + 1));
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
    assert(model.count < CHARGES_MAX);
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
    check_balance(gauge);
}

/* What a token or leaky bucket gives back is not always exact, and has tests of its own. */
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

/* The most that can be charged from the first charge of a stretch to its last. */
static int64_t bound(const struct rate *rate, int64_t span, int64_t last_cost)
{
    const int64_t refill = span * rate->amount / rate->window;
    if (rate->algorithm == LEAKY_BUCKET)
        return rate->queue + refill + last_cost;
    if (rate->algorithm == TOKEN_BUCKET)
        return rate->burst + refill;
    return (span / rate->window + (rate->algorithm == SLIDING_LOG ? 1 : 2)) * rate->amount;
}

static void check_never_over(void)
{
    for (int first = 0; first < model.count; first++) {
        int64_t sum = 0;
        for (int last = first; last < model.count; last++) {
            const struct past *past = &model.charges[last];
            const int64_t span = past->time - model.charges[first].time;
            sum += past->cost;
            if (past->cost > 0)
                assert_in_range(sum, 0, bound(&model.rate, span, past->cost));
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

TEST(a_log_of_many_segments_follows_its_model)
{
    random_seed(1);
    struct gauge *gauge = start_run(rate_of(SLIDING_LOG, 1500, MINUTE));
    for (int step = 0; step < 3000; step++) {
        gauge_wait(gauge, random_between(0, step == 2000 ? MINUTE : 100));
        if (step % 10 == 0 && step > 1500)
            correct_a_charge(gauge);
        check_request(gauge, random_between(1, step % 50 == 49 && step > 1000 ? 1500 : 2));
    }
    assert_true(gauge->segments_made > 60);
}

static int64_t reads_to_take(struct gauge *gauge, int64_t cost)
{
    gauge->segment_reads = 0;
    gauge_take(gauge, cost);
    return gauge->segment_reads;
}

TEST(a_decision_reads_few_segments_of_a_long_log)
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
    assert_int_equal(gauge_balance(gauge, 0).used, 1000);
}

/* The bucket never holds more than the model's, and lacks at most `slack` of what that holds. */
static void check_tokens(struct gauge *gauge, int64_t slack)
{
    const int64_t held = tokens_held(gauge->at.wall) / model.rate.window;
    assert_in_range(gauge_balance(gauge, 0).remaining, max64(held - slack, 0), held);
}

/* Gives back some of a charge that is less than `age` old. */
static void refund_a_charge(struct gauge *gauge, int64_t age)
{
    struct past *past = &model.charges[random_between(max64(model.count - 40, 0), model.count - 1)];
    if (gauge->at.wall - past->time >= age)
        return;
    const int64_t returned = random_between(min64(past->cost, 1), past->cost);
    gauge_give_back(gauge, past->receipt, returned);
    past->cost -= returned;
}

static void run_refunds(const struct rate *rate, int charges, int64_t age, int64_t slack)
{
    struct gauge *gauge = start_run(*rate);
    for (int step = 0; step < STEPS && model.count < charges; step++) {
        const int64_t cost = random_between(1, min64(rate->burst, 3));
        gauge_wait(gauge,
                   random_between(0, (step % 50 < 25 ? 2 : 1) * rate->window / rate->amount));
        if (gauge_take(gauge, cost).allowed)
            remember(gauge, cost);
        while (random_between(0, 2) == 0)
            refund_a_charge(gauge, age);
        check_tokens(gauge, slack);
    }
    check_never_over();
}

TEST(a_token_bucket_refunds_no_more_than_is_due_and_little_less)
{
    for (uint64_t run = 0; run < RUNS; run++) {
        random_seed(run);
        const struct rate rate = random_rate(TOKEN_BUCKET);
        const int64_t time_to_fill = rate.burst * rate.window / rate.amount;
        run_refunds(&rate, STEPS, INT64_MAX, rate.burst);
        run_refunds(&rate, STEPS, time_to_fill, divide_up(rate.burst, 4));
        run_refunds(&rate, 8, INT64_MAX, 0);
    }
}

enum { CALLS = 400, CALL_RUNS = 8, ADDRESSES = 4, VALUES = 4, ANY = -1 };
enum { ALL_CALL_RUNS = CALL_RUNS * (LEAKY_BUCKET + 1) }; /* that many of each algorithm */

/* What goes on in a run of whole decisions. */
struct schedule {
    const char *settings; /* of the limit, after its rate of 6/s */
    int64_t max_clients;
    int refunded;  /* of ten answers */
    bool measured; /* the others report a cost */
    bool drops;    /* requests are turned away after their decision, as by a full queue */
    bool users;
};

static struct call {
    int address;
    int value;
    bool is_user;
    bool passed;
    int64_t time;
    int64_t own_turn; /* in a leaky bucket */
    int64_t address_turn;
    int64_t starts;
    int64_t ends;
    int64_t kept; /* of what it was let in for */
    struct decision *running;
} calls[CALLS];

static void finish_call(const struct schedule *schedule, struct call *call, int64_t now)
{
    if (now < call->starts || (schedule->drops && random_between(0, 3) == 0)) {
        visit_turn_away(call->running);
        call->kept = 0;
    } else if (random_between(0, 9) < schedule->refunded) {
        visit_answer(call->running, 302, -1);
        call->kept = 0;
    } else if (schedule->measured) {
        const int64_t reported = random_between(0, 3);
        visit_answer(call->running, 200, reported);
        call->kept = min64(call->kept, reported);
    }
    call->running = nullptr;
}

static void make_call(const struct schedule *schedule, const struct limiter *limiter,
                      struct call *call, int64_t now)
{
    call->value = (int)random_between(0, VALUES - 1);
    call->is_user = schedule->users && random_between(0, 1);
    struct decision *decision = visit_with(
        limiter,
        request_with(PARAMS(arena_printf(&scratch, "REMOTE_ADDR=192.0.2.%d", call->address),
                            arena_printf(&scratch, "HTTP_V=%d.%d", call->address, call->value),
                            "REMOTE_USER=ann", call->is_user ? "AUTH_TYPE=Basic" : nullptr)));
    call->passed = passes(decision);
    call->running = call->passed ? decision : nullptr;
    call->kept = call->passed ? limiter->config->limits.items[0].costs.rest : 0;
    const struct ruling *ruling = &decision->rulings.items[0];
    call->time = now;
    call->own_turn = now + ruling->own.verdict.delay;
    call->address_turn =
        ruling->ceiling.is_metered ? now + ruling->ceiling.verdict.delay : call->own_turn;
    call->starts = now + decision->delay;
    assert_true(!call->passed || call->starts == max64(call->own_turn, call->address_turn));
    /* Answers come in bunches, long after. */
    call->ends = (schedule->drops ? now : call->starts) + random_between(0, 4 * SECOND);
    call->ends += SECOND - call->ends % SECOND;
}

/* Fills in `calls`, and returns the config. */
static struct config *run_calls(const struct schedule *schedule, enum algorithm algorithm,
                                uint64_t seed)
{
    struct config *config =
        config_of(arena_printf(&scratch, "[limit]\nalgorithm = %s\nrate = 6/s\n%s",
                               algorithm_names[algorithm], schedule->settings));
    struct moment at = {.now = DAY, .wall = NEW_YEAR};
    const struct limiter limiter = {config, store_open_private(schedule->max_clients, &at)};
    random_seed(seed);
    for (int i = 0, address = 0; i < CALLS; i++) {
        const int64_t pause = random_between(0, i % 80 < 40 ? 300 : 40);
        at = (struct moment){at.now + pause, at.wall + pause};
        for (int earlier = 0; earlier < i; earlier++) {
            if (calls[earlier].running != nullptr && calls[earlier].ends <= at.now)
                finish_call(schedule, &calls[earlier], at.now);
        }
        if (random_between(0, schedule->max_clients <= ADDRESSES ? 3 : 60) == 0)
            address = (int)random_between(0, ADDRESSES - 1);
        calls[i].address = address;
        make_call(schedule, &limiter, &calls[i], at.now);
    }
    store_close(limiter.store);
    return config;
}

static int compare_times(const void *first, const void *second)
{
    return compare64(((const struct past *)first)->time, ((const struct past *)second)->time);
}

/* The time from each start to any later one. Delays are rounded up to whole milliseconds. */
static void check_spacing(void)
{
    qsort(model.charges, (size_t)model.count, sizeof model.charges[0], compare_times);
    for (int first = 0; first < model.count; first++) {
        int64_t sum = 0;
        for (int next = first + 1; next < model.count; next++) {
            const int64_t span = model.charges[next].time - model.charges[first].time;
            sum += model.charges[next - 1].cost;
            assert_in_range(sum, 0, (span + 1) * model.rate.amount / model.rate.window);
        }
    }
}

/* What one bucket let in and kept: a ceiling's, or with `value`, the limit's own. */
static void check_calls(struct rate rate, int address, int value, bool is_user)
{
    model.rate = rate;
    for (int by_turn = 0; by_turn <= (rate.algorithm == LEAKY_BUCKET); by_turn++) {
        model.count = 0;
        for (const struct call *call = calls; call < calls + CALLS; call++) {
            const int64_t turn = value == ANY ? call->address_turn : call->own_turn;
            if (call->kept > 0 && call->address == address && call->is_user == is_user &&
                (value == ANY || call->value == value))
                model.charges[model.count++] =
                    (struct past){by_turn ? turn : call->time, call->kept, 0};
        }
        if (by_turn)
            check_spacing();
        else
            check_never_over();
    }
}

static void check_schedule(const struct schedule *schedule)
{
    for (uint64_t run = 0; run < ALL_CALL_RUNS; run++) {
        struct config *config = run_calls(schedule, (enum algorithm)(run / CALL_RUNS), run);
        const struct limit *limit = &config->limits.items[0];
        for (int i = 0; i < 2 * ADDRESSES; i++) {
            const bool is_user = i % 2;
            const struct rate rate = limit_allowance(limit, is_user ? "user" : "anonymous")->rate;
            check_calls(limit->inventable ? ceiling_rate(limit, rate) : rate, i / 2, ANY, is_user);
            for (int value = 0; value < VALUES && limit->inventable; value++)
                check_calls(rate, i / 2, value, is_user);
        }
        config_free(config);
    }
}

/* In the second, an address has more values than its ceiling is for, so both buckets bind. */
static const char *const ways_to_count[] = {"per = ip\n",
                                            "per = header:V\nvalues_per_address = 2\n"};

static void check_each_way(struct schedule schedule)
{
    const char *settings = schedule.settings;
    for (size_t i = 0; i < COUNT_OF(ways_to_count); i++) {
        schedule.settings = arena_printf(&scratch, "%s%s", ways_to_count[i], settings);
        check_schedule(&schedule);
    }
}

TEST(late_refunds_stay_within_the_bound)
{
    check_each_way((struct schedule){"refund = 302", CALLS, .refunded = 4});
}

TEST(late_measured_costs_stay_within_the_bound)
{
    check_each_way((struct schedule){"unit = reported\ncost = 2", CALLS, .measured = true});
}

TEST(dropped_waiters_stay_within_the_bound)
{
    check_each_way((struct schedule){"", CALLS, .drops = true});
}

TEST(each_plan_at_one_address_stays_within_its_bound)
{
    check_each_way((struct schedule){"rate.user = 600/s", CALLS, .users = true});
    check_each_way((struct schedule){"rate.anonymous = 2/s", CALLS, .users = true});
}

TEST(going_in_and_out_of_overflow_stays_within_the_bound)
{
    check_each_way((struct schedule){"", .max_clients = 2});
    check_each_way((struct schedule){"refund = 302\nunit = reported\ncost = 2", 2, .refunded = 2,
                                     .measured = true, .drops = true});
}

/* These few addresses each have an overflow bucket to themselves. */
TEST(overflow_refuses_only_for_what_its_bucket_holds)
{
    for (uint64_t run = 0; run < ALL_CALL_RUNS; run++) {
        const enum algorithm algorithm = (enum algorithm)(run / CALL_RUNS);
        static struct call with_room[CALLS];
        config_free(run_calls(&(struct schedule){"", .max_clients = ADDRESSES}, algorithm, run));
        memcpy(with_room, calls, sizeof calls);
        config_free(run_calls(&(struct schedule){"", .max_clients = 2}, algorithm, run));
        for (int i = 0; i < CALLS; i++)
            assert_true(calls[i].passed == with_room[i].passed &&
                        calls[i].starts == with_room[i].starts);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sliding_log_follows_its_model),
        cmocka_unit_test(fixed_window_follows_its_model),
        cmocka_unit_test(sliding_counter_follows_its_model),
        cmocka_unit_test(token_bucket_follows_its_model),
        cmocka_unit_test(leaky_bucket_follows_its_model),
        cmocka_unit_test(a_log_of_many_segments_follows_its_model),
        cmocka_unit_test(a_decision_reads_few_segments_of_a_long_log),
        cmocka_unit_test(a_token_bucket_refunds_no_more_than_is_due_and_little_less),
        cmocka_unit_test(late_refunds_stay_within_the_bound),
        cmocka_unit_test(late_measured_costs_stay_within_the_bound),
        cmocka_unit_test(dropped_waiters_stay_within_the_bound),
        cmocka_unit_test(each_plan_at_one_address_stays_within_its_bound),
        cmocka_unit_test(going_in_and_out_of_overflow_stays_within_the_bound),
        cmocka_unit_test(overflow_refuses_only_for_what_its_bucket_holds),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
