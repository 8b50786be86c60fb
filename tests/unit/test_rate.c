/* The five algorithms, on worked values and at their extremes. */
#include "config/value.h"
#include "gauge.h"

/* Any algorithm takes `amount` at once, and no more. */
static struct gauge *start_plain(enum algorithm algorithm, int64_t amount, int64_t window)
{
    struct rate rate = rate_of(algorithm, amount, window);
    rate.queue = max64(amount - 1, 0);
    rate.wait = window;
    return gauge_start(rate);
}

static int64_t utc(int year, int month, int day)
{
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    return timegm(&date) * SECOND;
}

TEST(sliding_counter_weighs_the_previous_window)
{
    struct gauge *gauge = start_plain(SLIDING_COUNTER, 100, MINUTE);
    assert_int_equal(gauge_take_many(gauge, 84, 1), 84);
    gauge_wait(gauge, MINUTE + 15 * SECOND);
    assert_int_equal(gauge_take_many(gauge, 36, 1), 36);
    assert_int_equal(gauge_balance(gauge, 0).used, 99);
    assert_int_equal(gauge_take_many(gauge, 2, 1), 1);
}

TEST(token_bucket_refills_up_to_its_burst)
{
    struct gauge *gauge = start_plain(TOKEN_BUCKET, 10, SECOND);
    gauge->rate.burst = 100;
    assert_int_equal(gauge_take_many(gauge, 50, 1), 50);
    gauge_wait(gauge, SECOND);
    assert_int_equal(gauge_take_many(gauge, 60, 1), 60);
    gauge_wait(gauge, SECOND);
    assert_int_equal(gauge_take_many(gauge, 15, 1), 10);
    gauge_wait(gauge, DAY);
    assert_int_equal(gauge_take_many(gauge, 200, 1), 100);
}

TEST(token_bucket_loses_no_fractions)
{
    struct gauge *gauge = start_plain(TOKEN_BUCKET, 3, 7);
    int64_t passed = gauge_take_many(gauge, 4, 1);
    for (int i = 0; i < 7000; i++) {
        gauge_wait(gauge, 1);
        passed += gauge_take_many(gauge, 2, 1);
    }
    assert_int_equal(passed, 3 + 3000);
}

TEST(leaky_bucket_spaces_requests_by_their_cost)
{
    struct gauge *gauge = gauge_start(rate_of(LEAKY_BUCKET, 2, SECOND));
    assert_int_equal(gauge_take(gauge, 1).delay, 0);
    assert_int_equal(gauge_take(gauge, 9).delay, 500);
    assert_int_equal(gauge_take(gauge, 1).delay, 5000);
    assert_int_equal(gauge_take(gauge, 1).retry, 500);
    gauge->rate.wait = 1200;
    assert_int_equal(gauge_take(gauge, 1).retry, 4300);
}

static int64_t passed_around_a_boundary(enum algorithm algorithm)
{
    struct gauge *gauge = start_plain(algorithm, 100, MINUTE);
    gauge_wait(gauge, 59 * SECOND);
    const int64_t before = gauge_take_many(gauge, 100, 1);
    gauge_wait(gauge, 2 * SECOND);
    return before + gauge_take_many(gauge, 100, 1);
}

TEST(only_a_fixed_window_doubles_at_its_boundary)
{
    assert_int_equal(passed_around_a_boundary(FIXED_WINDOW), 200);
    assert_int_equal(passed_around_a_boundary(SLIDING_LOG), 100);
}

TEST(costs_share_one_amount)
{
    static const int64_t costs[] = {1, 5, 50, 100};
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        for (size_t i = 0; i < COUNT_OF(costs); i++) {
            struct gauge *gauge = start_plain(algorithm, 1000, MINUTE);
            assert_int_equal(gauge_take_many(gauge, 1100, costs[i]), 1000 / costs[i]);
            assert_true(gauge_judge(gauge, 0, 0).allowed);
        }
    }
}

TEST(what_can_never_fit_has_no_retry)
{
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        assert_true(gauge_take(start_plain(algorithm, 0, SECOND), 1).retry == RETRY_NEVER);
        const struct verdict verdict = gauge_take(start_plain(algorithm, 10, SECOND), 11);
        assert_true(algorithm == LEAKY_BUCKET ? verdict.allowed : verdict.retry == RETRY_NEVER);
    }
}

TEST(months_follow_the_calendar)
{
    static const int months[][3] = {{2027, 2, 28}, {2028, 2, 29}, {2027, 4, 30}, {2100, 2, 28}};
    struct rate rate = rate_of(FIXED_WINDOW, 2, 30 * DAY);
    rate.monthly = true;
    for (size_t i = 0; i < COUNT_OF(months); i++) {
        if (months[i][0] < 2038 || sizeof(time_t) > 4)
            assert_int_equal(rate_window_at(&rate, utc(months[i][0], months[i][1], 9)),
                             months[i][2] * DAY);
    }
    struct gauge *gauge = gauge_start(rate);
    for (int month = 2; month <= 26; month++) { /* over two year ends and a leap day */
        assert_int_equal(gauge_take_many(gauge, 3, 1), 2);
        gauge_wait(gauge, gauge_take(gauge, 1).retry - 1);
        assert_int_equal(gauge_take(gauge, 1).retry, 1);
        gauge_wait(gauge, 1);
        assert_int_equal(gauge->at.wall, utc(2027, month, 1));
    }
}

TEST(weeks_start_on_monday)
{
    struct gauge *gauge = start_plain(FIXED_WINDOW, 1, WEEK);
    assert_true(gauge_take(gauge, 1).allowed);
    assert_int_equal(NEW_YEAR + gauge_take(gauge, 1).retry, utc(2027, 1, 4));
    assert_int_equal(rate_window_end(&gauge->rate, utc(2027, 1, 4)), utc(2027, 1, 11));
}

TEST(a_window_can_be_one_millisecond)
{
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        struct gauge *gauge = start_plain(algorithm, 2, 1);
        for (int i = 0; i < 50; i++) {
            assert_int_equal(gauge_take_many(gauge, 3, 1), 2);
            gauge_wait(gauge, algorithm == SLIDING_COUNTER ? 2 : 1);
        }
    }
}

static void check_extreme(enum algorithm algorithm, int64_t amount, int64_t window)
{
    struct gauge *gauge = start_plain(algorithm, amount, window);
    assert_true(gauge_take(gauge, amount).allowed);
    for (int i = 0; i < 5; i++) {
        const int64_t cost = amount / 3 + 1;
        while (gauge_take(gauge, cost).allowed)
            assert_true(algorithm == LEAKY_BUCKET || gauge_balance(gauge, 0).used <= amount);
        const int64_t retry = gauge_judge(gauge, 0, cost).retry;
        assert_in_range(retry, 1, 2 * window);
        assert_false(gauge_judge(gauge, retry - 1, cost).allowed);
        gauge_wait(gauge, retry);
        assert_true(gauge_take(gauge, cost).allowed);
    }
}

TEST(the_largest_amounts_and_windows_stay_exact)
{
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        check_extreme(algorithm, RATE_AMOUNT_MAX, DURATION_MAX);
        check_extreme(algorithm, RATE_AMOUNT_MAX, 1);
        check_extreme(algorithm, 1, DURATION_MAX);
    }
}

TEST(endless_debt_does_not_wrap_round)
{
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        struct gauge *gauge = start_plain(algorithm, 1, DURATION_MAX);
        for (int i = 0; i < 12000; i++) {
            gauge_charge(gauge, INT64_MAX);
            gauge_wait(gauge, 1);
        }
        assert_in_range(gauge_take(gauge, 1).retry, DAY, RETRY_NEVER - 1);
        assert_int_equal(gauge_balance(gauge, 0).remaining, 0);
    }
}

TEST(a_changed_amount_applies_to_what_was_used)
{
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        struct gauge *gauge = start_plain(algorithm, 20, MINUTE);
        gauge_take(gauge, 4);
        gauge->rate.amount = gauge->rate.burst = 10;
        gauge->rate.queue = 9;
        assert_int_equal(gauge_balance(gauge, 0).remaining, 6);
        assert_int_equal(gauge_balance(gauge, HOUR).remaining, 10);
        gauge->rate.amount = gauge->rate.burst = 3;
        assert_int_equal(gauge_balance(gauge, 0).remaining, 0);
        gauge->rate.amount = gauge->rate.burst = 30;
        gauge->rate.queue = 29;
        assert_int_equal(gauge_take_many(gauge, 30, 1), 26);
    }
}

TEST(debt_is_waited_out)
{
    static const int64_t retries[] = {
        [SLIDING_LOG] = MINUTE, [FIXED_WINDOW] = MINUTE, [SLIDING_COUNTER] = 96001,
        [TOKEN_BUCKET] = 96000, [LEAKY_BUCKET] = 96000,
    };
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        struct gauge *gauge = start_plain(algorithm, 10, MINUTE);
        gauge_charge(gauge, 25);
        const struct balance balance = gauge_balance(gauge, 0);
        assert_int_equal(balance.used, 25);
        assert_int_equal(balance.remaining, 0);
        assert_int_equal(balance.rises, retries[algorithm]);
        assert_int_equal(gauge_take(gauge, 1).retry, retries[algorithm]);
    }
}

TEST(a_charge_is_given_back_in_part_or_whole)
{
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        struct gauge *gauge = start_plain(algorithm, 10, HOUR);
        gauge_take(gauge, 10);
        gauge_wait(gauge, 5);
        gauge_give_back(gauge, gauge->receipt, 4);
        assert_int_equal(gauge_balance(gauge, 0).remaining, 4);
        gauge_give_back(gauge, gauge->receipt, 99);
        assert_int_equal(gauge_take_many(gauge, 11, 1), 10);
    }
}

TEST(a_lapsed_charge_gives_nothing_back)
{
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= TOKEN_BUCKET; algorithm++) {
        struct gauge *gauge = start_plain(algorithm, 10, MINUTE);
        gauge_take(gauge, 5);
        const int64_t receipt = gauge->receipt;
        gauge_wait(gauge, MINUTE);
        gauge_take(gauge, 5);
        gauge_give_back(gauge, receipt, 5);
        assert_int_equal(gauge_balance(gauge, 0).remaining, 5);
    }
}

TEST(entries_in_sealed_segments_are_given_back)
{
    struct gauge *gauge = start_plain(SLIDING_LOG, 100, MINUTE);
    const int64_t start = gauge->at.now;
    for (int i = 0; i < 100; i++, gauge_wait(gauge, 1))
        gauge_take(gauge, 1);
    for (int i = 0; i < 40; i++)
        gauge_give_back(gauge, start + i, 1);
    gauge_give_back(gauge, start + 50, 1);
    assert_int_equal(gauge_balance(gauge, 0).remaining, 41);
    assert_int_equal(gauge_balance(gauge, 0).rises, MINUTE - 100 + 40);
    assert_int_equal(gauge_judge(gauge, 0, 52).retry, MINUTE - 100 + 51);
}

static void check_wall_step(enum algorithm algorithm, int64_t step)
{
    struct gauge *gauge = start_plain(algorithm, 10, MINUTE);
    gauge_wait(gauge, 20 * SECOND);
    gauge_take(gauge, 10);
    const int64_t retry = gauge_take(gauge, 1).retry;
    gauge->at.wall += step;
    assert_int_equal(gauge_take(gauge, 1).retry, retry);
    assert_false(gauge_judge(gauge, retry - 1, 1).allowed);
    assert_true(gauge_judge(gauge, retry, 1).allowed);
    int64_t passed = 0;
    for (int second = 0; second < 630; second++, gauge_wait(gauge, SECOND))
        passed += gauge_take_many(gauge, 10, 1);
    assert_in_range(passed, 95, 105);
}

TEST(setting_the_wall_clock_neither_gives_nor_takes)
{
    static const int64_t steps[] = {0, SECOND, 2 * DAY, 365 * DAY};
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        for (size_t i = 0; i < COUNT_OF(steps); i++) {
            check_wall_step(algorithm, steps[i]);
            check_wall_step(algorithm, -steps[i]);
        }
    }
}

TEST(time_that_goes_back_admits_nothing_extra)
{
    for (enum algorithm algorithm = SLIDING_LOG; algorithm <= LEAKY_BUCKET; algorithm++) {
        struct gauge *gauge = start_plain(algorithm, 5, 5 * SECOND);
        gauge_take(gauge, 1);
        gauge_wait(gauge, -2 * DAY);
        assert_int_equal(gauge_take_many(gauge, 9, 1), 4);
        gauge_wait(gauge, 2 * DAY);
        for (int i = 0; i < 10; i++) {
            assert_false(gauge_take(gauge, 1).allowed);
            gauge_wait(gauge, i % 2 == 0 ? -10 * SECOND : 10 * SECOND);
        }
    }
}

TEST(records_keep_their_stored_form)
{
    struct record record = {};
    record_add(&record, 5);
    record_add(&record, 300);
    assert_int_equal(record.size, 3);
    assert_memory_equal(record.bytes, "\x05\xac\x02", 3);
    uint16_t offset = 1;
    assert_int_equal(record_next(&record, &offset), 300);
    assert_int_equal(record_next(&record, &offset), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sliding_counter_weighs_the_previous_window),
        cmocka_unit_test(token_bucket_refills_up_to_its_burst),
        cmocka_unit_test(token_bucket_loses_no_fractions),
        cmocka_unit_test(leaky_bucket_spaces_requests_by_their_cost),
        cmocka_unit_test(only_a_fixed_window_doubles_at_its_boundary),
        cmocka_unit_test(costs_share_one_amount),
        cmocka_unit_test(what_can_never_fit_has_no_retry),
        cmocka_unit_test(months_follow_the_calendar),
        cmocka_unit_test(weeks_start_on_monday),
        cmocka_unit_test(a_window_can_be_one_millisecond),
        cmocka_unit_test(the_largest_amounts_and_windows_stay_exact),
        cmocka_unit_test(endless_debt_does_not_wrap_round),
        cmocka_unit_test(a_changed_amount_applies_to_what_was_used),
        cmocka_unit_test(debt_is_waited_out),
        cmocka_unit_test(a_charge_is_given_back_in_part_or_whole),
        cmocka_unit_test(a_lapsed_charge_gives_nothing_back),
        cmocka_unit_test(entries_in_sealed_segments_are_given_back),
        cmocka_unit_test(setting_the_wall_clock_neither_gives_nor_takes),
        cmocka_unit_test(time_that_goes_back_admits_nothing_extra),
        cmocka_unit_test(records_keep_their_stored_form),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
