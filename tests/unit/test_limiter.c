/* Whole decisions, on a store in memory whose clock the test moves. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "answer/reply.h"
#include "limiter/account.h"
#include "visit.h"

#define LOGIN "[limit login]\nper = param:user\nrate = 5/15min\nrefund = 302\n"

static struct moment now;
static struct config *config;
static struct limiter limiter;

static void reload(const char *content)
{
    if (config != nullptr)
        config_free(config);
    limiter.config = config = config_of(content);
}

static void start(const char *content)
{
    reload(content);
    now = (struct moment){.now = DAY, .wall = NEW_YEAR};
    store_close(limiter.store);
    limiter.store = store_open_private(config->store.max_clients, &now);
}

static void elapse(int64_t time)
{
    now.now += time;
    now.wall += time;
}

static struct decision *ann(const char *target)
{
    return visit(&limiter, ANN, target);
}

static const char *numbered(const char *prefix, int number)
{
    return arena_printf(&scratch, "%s%d", prefix, number);
}

TEST(refused_requests_use_up_nothing)
{
    start("[limit]\nrate = 10/10min");
    int passed = 0;
    for (int i = 0; i < 40; i++, elapse(30 * SECOND))
        passed += passes(ann("/"));
    assert_int_equal(passed, 20);
}

TEST(all_limits_are_charged_or_none_in_either_order)
{
    static const char *const files[] = {"[limit hour]\nrate = 5/hour\n[limit min]\nrate = 2/min",
                                        "[limit min]\nrate = 2/min\n[limit hour]\nrate = 5/hour"};
    for (size_t hour = 0; hour < COUNT_OF(files); hour++) {
        start(files[hour]);
        assert_int_equal(visit_many(&limiter, ANN, 10), 2);
        elapse(61 * SECOND);
        assert_int_equal(visit_many(&limiter, ANN, 2), 2);
        assert_int_equal(ann("/")->rulings.items[hour].own.balance.remaining, 1);
    }
}

TEST(a_retry_at_retry_after_passes)
{
    start("[limit]\nrate = 1/10s");
    ann("/");
    elapse(9600);
    assert_int_equal(decision_retry_seconds(ann("/")), 1);
    elapse(SECOND);
    assert_true(passes(ann("/")));
}

TEST(the_longest_wait_is_the_one_told)
{
    start("[limit a]\nrate = 1/s\n[limit b]\nrate = 1/hour\n[limit c]\nrate = 1/min");
    ann("/");
    const struct decision *refused = ann("/");
    assert_string_equal(refused->refuser->quota->limit->name, "b");
    assert_int_equal(refused->retry, HOUR);
}

TEST(a_cost_that_can_never_fit_is_not_charged)
{
    start("[limit]\nrate = 10/min\ncost = 5\ncost = 100 /big\ncost = 0 /free");
    assert_true(passes(ann("/")));
    assert_int_equal(decision_retry_seconds(ann("/big")), -1);
    assert_true(passes(ann("/")));
    assert_false(passes(ann("/")));
    assert_true(passes(ann("/free")));
}

TEST(a_reported_cost_replaces_the_deposit_even_into_debt)
{
    start("[limit]\nrate = 10/min\nunit = reported\ncost = 4");
    const struct decision *cheap = ann("/");
    struct usage usage = {&(struct response){.status = 200}, .reported = 1};
    const struct settlement first =
        limiter_settle(&(struct settlement){.decision = *cheap}, &usage);
    usage.reported = 3;
    const struct settlement second = limiter_settle(&first, &usage);
    assert_int_equal(remaining(cheap), 6);
    assert_true(remaining(&first.decision) == 9 && remaining(&second.decision) == 9);
    visit_answer(ann("/"), 200, 25);
    const struct decision *refused = ann("/");
    assert_true(!passes(refused) && remaining(refused) == 0);
    elapse(refused->retry);
    assert_true(passes(ann("/")));
}

TEST(usage_outlasts_a_reload)
{
    start("[limit a]\nrate = 20/hour\nalgorithm = token-bucket");
    assert_int_equal(remaining(ann("/")), 19);
    reload("[limit A]\nrate = 10/hour\nalgorithm = token-bucket");
    assert_int_equal(remaining(ann("/")), 8);
    reload("[limit a]\nrate = 10/day\nalgorithm = token-bucket");
    assert_int_equal(remaining(ann("/")), 9);
}

TEST(a_leaky_bucket_delays_and_then_refuses)
{
    start("[limit]\nrate = 2/s\nalgorithm = leaky-bucket\nqueue = 2");
    for (int64_t i = 0; i < 3; i++)
        assert_int_equal(ann("/")->delay, i * 500);
    assert_int_equal(ann("/")->retry, 500);
}

TEST(enough_refusals_in_one_window_earn_a_ban)
{
    start("[limit]\nmatch = /a\nrate = 1/min\nban = 15min after 3");
    for (int window = 0; window < 2; window++) {
        elapse(MINUTE);
        assert_true(passes(ann("/a")));
        assert_int_equal(ann("/a")->refuser->refusal, REFUSED_RATE);
        assert_int_equal(ann("/a")->refuser->refusal, REFUSED_RATE);
    }
    assert_int_equal(ann("/a")->retry, 15 * MINUTE);
    elapse(15 * MINUTE - 1);
    assert_int_equal(ann("/a")->refuser->refusal, REFUSED_BAN);
    assert_true(passes(ann("/b")) && passes(visit(&limiter, BOB, "/a")));
    elapse(1);
    assert_true(passes(ann("/a")));
}

TEST(a_ban_for_an_invented_value_falls_on_the_address)
{
    start("[limit]\nper = param:user\nrate = 1/min\nban = 1h");
    ann("/?user=bob");
    ann("/?user=bob");
    elapse(MINUTE);
    assert_false(passes(ann("/?user=other")));
    assert_true(passes(visit(&limiter, BOB, "/?user=bob")));
    assert_true(visit_reset(&limiter, ANN));
    assert_true(passes(ann("/?user=other")));
}

TEST(a_dry_run_affects_nothing_else)
{
    start("[limit dry]\nrate = 1/min\nalgorithm = leaky-bucket\nqueue = 1\nwait = 1h\nban = 1h\n"
          "dry_run = yes\n[limit real]\nrate = 4/min");
    for (int i = 0; i < 4; i++) {
        const struct decision *decision = ann("/");
        assert_true(passes(decision) && decision->delay == 0);
        assert_int_equal(decision->rulings.items[0].own.refusal != NOT_REFUSED, i >= 2);
    }
    assert_string_equal(ann("/")->refuser->quota->limit->name, "real");
}

TEST(a_peek_charges_nothing)
{
    start("[limit]\nrate = 1/min");
    const struct decision decision =
        limiter_decide(&limiter, request_with(PARAMS("REMOTE_ADDR=192.0.2.1")), DECIDE_PEEK);
    assert_true(passes(&decision) && passes(ann("/")));
}

TEST(newcomers_past_max_clients_share_buckets_and_evict_nobody)
{
    start("[store]\nmax_clients = 2\n[limit]\nrate = 1/min");
    assert_true(passes(ann("/")) && passes(visit(&limiter, BOB, "/")));
    int passed = 0;
    for (int i = 0; i < 3000; i++)
        passed += visit_many(&limiter, arena_printf(&scratch, "2001:db8:%x::1", (unsigned)i), 2);
    assert_in_range(passed, 900, 1024);
    const struct decision *known = ann("/");
    assert_true(!passes(known) && !known->rulings.items[0].own.overflowed);
    elapse(MINUTE);
    visit_many(&limiter, "198.51.100.1", 200);
    assert_false(visit(&limiter, "198.51.100.2", "/")->rulings.items[0].own.overflowed);
}

TEST(a_refund_is_taken_first_and_returned_on_success)
{
    start(LOGIN);
    struct decision *running[5];
    for (size_t i = 0; i < COUNT_OF(running); i++)
        running[i] = ann("/?user=ann");
    assert_false(passes(visit(&limiter, BOB, "/?user=ANN")));
    visit_answer(running[0], 200, -1);
    assert_false(passes(visit(&limiter, BOB, "/?user=ann")));
    visit_answer(running[1], 302, -1);
    assert_true(passes(visit(&limiter, BOB, "/?user=ann")));
}

TEST(strangers_cannot_lock_an_owner_out_for_30_days)
{
    start(LOGIN);
    visit_answer(ann("/?user=ann"), 302, -1);
    elapse(30 * DAY - 1);
    for (int i = 0; i < 6; i++)
        assert_int_equal(passes(visit(&limiter, numbered("198.51.100.", i), "/?user=ann")), i < 5);
    assert_true(passes(ann("/?user=ann")));
    elapse(1);
    assert_false(passes(ann("/?user=ann")));
}

TEST(rotating_values_meets_the_address_ceiling)
{
    start(LOGIN "values_per_address = 3");
    int passed = 0;
    for (int i = 0; i < 40; i++)
        passed += passes(ann(numbered("/?user=u", i)));
    assert_int_equal(passed, 15);
}

TEST(an_unknown_key_is_limited_as_its_address)
{
    start("[limit]\nrate = 1/min");
    for (int i = 0; i < 3; i++) {
        const char *key = numbered("HTTP_X_API_KEY=k", i);
        struct request *request = request_with(PARAMS("REMOTE_ADDR=192.0.2.1", key));
        assert_int_equal(passes(visit_with(&limiter, request)), i == 0);
    }
}

TEST(plans_and_exemptions_go_by_address)
{
    start("[server]\nexempt = ::1\n[plan paid]\naddresses = " BOB "\n"
          "[limit]\nper = all\nrate = 2/min\nrate.paid = 5/min");
    assert_int_equal(visit_many(&limiter, ANN, 9), 2);
    assert_int_equal(visit_many(&limiter, "198.51.100.1", 9), 0);
    assert_int_equal(visit_many(&limiter, BOB, 9), 5);
    assert_int_equal(visit_many(&limiter, "::1", 9), 9);
}

TEST(a_doubtful_exception_does_not_count)
{
    start("[limit]\nrate = 0\nexcept = /w?title=Login");
    assert_true(passes(ann("/w?title=Login")));
    assert_false(passes(ann("/w?title=Login&title=Costly")));
}

static pid_t fork_busy_worker(const struct decision *decision)
{
    const pid_t child = fork();
    assert_true(child >= 0);
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        const struct admission admission = limiter_admit(decision, &(struct admission_terms){});
        limiter_leave(&admission, 0);
    }
}

/* Another worker is stopped again and again, until that happens while it holds the queue's lock. */
TEST(no_request_runs_without_its_slot)
{
    const char *folder = folder_make();
    reload(arena_printf(&scratch,
                        "[store]\npath = %s/state.db\ntimeout = 10ms\non_error = allow\n"
                        "[limit]\nconcurrent = 9",
                        folder));
    const struct limiter shared = {config, store_open(&config->store, STORE_COMMAND)};
    const pid_t other = fork_busy_worker(visit(&shared, BOB, "/"));
    int status = 0;
    for (int tries = 0; status == 0 && tries < 5000; tries++) {
        assert_int_equal(kill(other, SIGCONT), 0);
        clock_sleep(1);
        assert_true(kill(other, SIGSTOP) == 0 && waitpid(other, nullptr, WUNTRACED) == other);
        const struct admission admission =
            limiter_admit(visit(&shared, ANN, "/"), &(struct admission_terms){});
        if (admission.seat == nullptr)
            status = passes(&admission.decision) ? 200 : refusal_status(&admission.decision);
        limiter_leave(&admission, 0);
    }
    assert_true(kill(other, SIGKILL) == 0 && waitpid(other, nullptr, 0) == other);
    assert_int_equal(status, 503);
    store_close(shared.store);
    folder_remove(folder);
}

TEST(late_refunds_fill_a_token_bucket_only_once)
{
    start("[limit]\nalgorithm = token-bucket\nrate = 5/2s\nrefund = 302");
    struct decision *slow[30];
    for (size_t i = 0; i < COUNT_OF(slow); i++) {
        elapse(i < 5 ? 0 : 400);
        assert_true(passes(slow[i] = ann("/")));
    }
    int passed = 0;
    for (size_t i = 0; i < COUNT_OF(slow); i++) {
        visit_answer(slow[i], 302, -1);
        if (i % 3 == 2) {
            elapse(40);
            passed += visit_many(&limiter, ANN, 9);
        }
    }
    assert_in_range(passed, 5, 6);
}

TEST(a_whole_burst_is_refunded_in_any_order)
{
    for (size_t step = 1; step < 100; step += 14) {
        start("[limit]\nalgorithm = token-bucket\nrate = 101/min\nrefund = 302");
        struct decision *burst[101];
        for (size_t i = 0; i < COUNT_OF(burst); i++, elapse(1))
            burst[i] = ann("/");
        elapse(5 * SECOND);
        for (size_t i = 0; i < COUNT_OF(burst); i++)
            visit_answer(burst[i * step % COUNT_OF(burst)], 302, -1);
        assert_int_equal(visit_many(&limiter, ANN, 102), 101);
    }
}

TEST(a_dropped_waiters_turn_is_reused_only_if_nobody_waits_behind_it)
{
    start("[limit]\nrate = 2/s\nalgorithm = leaky-bucket");
    struct decision *line[5];
    for (size_t i = 0; i < COUNT_OF(line); i++)
        line[i] = ann("/");
    visit_turn_away(line[1]);
    visit_turn_away(line[3]);
    struct decision *last = ann("/");
    assert_int_equal(last->delay, 2500);
    visit_turn_away(line[4]);
    visit_turn_away(last);
    assert_int_equal(ann("/")->delay, 1500);
}

static bool user_passes(void)
{
    return passes(visit_with(
        &limiter, request_with(PARAMS("REMOTE_ADDR=" ANN, "AUTH_TYPE=Basic", "REMOTE_USER=ann"))));
}

TEST(a_plan_drains_no_bucket_but_its_own)
{
    start("[limit]\nper = ip\nalgorithm = token-bucket\nrate = 5/min\nrate.user = 6000/min");
    int anonymous = 0;
    for (int i = 0; i < 100; i++, elapse(30)) {
        assert_true(user_passes());
        anonymous += passes(ann("/"));
    }
    assert_int_equal(anonymous, 5);
    assert_true(visit_reset(&limiter, ANN) && passes(ann("/")));
}

TEST(a_plan_that_is_given_its_own_rate_keeps_what_it_used)
{
    start("[limit]\nper = ip\nalgorithm = token-bucket\nrate = 2/min");
    assert_true(user_passes() && user_passes());
    reload("[limit]\nper = ip\nalgorithm = token-bucket\nrate = 2/min\nrate.user = 3/min");
    assert_true(user_passes());
    assert_false(user_passes());
    assert_true(visit_reset(&limiter, ANN) && user_passes() && user_passes() && user_passes());
}

TEST(a_long_log_follows_its_client_out_of_overflow)
{
    start("[store]\nmax_clients = 1\n[limit]\nrate = 100/min");
    visit(&limiter, BOB, "/");
    elapse(MINUTE - SECOND);
    for (int i = 0; i < 70; i++, elapse(1))
        assert_true(passes(ann("/")));
    elapse(SECOND);
    assert_int_equal(visit_many(&limiter, ANN, 100), 30);
    elapse(MINUTE - SECOND);
    assert_int_equal(visit_many(&limiter, ANN, 100), 70);
}

static size_t entries_shown(const char *client)
{
    struct account account;
    assert_true(
        account_find(&limiter, &scratch, &(struct account_query){.client = client}, &account));
    return account.entries.count;
}

TEST(reset_lets_one_client_out_of_overflow_and_no_other)
{
    start("[store]\nmax_clients = 1\n[limit name]\nper = param:user\nrate = 1/hour\nrefund = 302\n"
          "values_per_address = 1\n[limit address]\nper = ip\nrate = 1/hour\nrefund = 302");
    for (unsigned i = 0; i < 40000; i++)
        visit(&limiter, arena_printf(&scratch, "2001:db8:%x::1", i), numbered("/?user=", (int)i));
    assert_false(passes(ann("/?user=ann")));
    assert_int_equal(entries_shown("Ann"), 1);
    assert_int_equal(entries_shown(ANN), 2);
    assert_true(visit_reset(&limiter, "Ann") && visit_reset(&limiter, ANN));
    assert_int_equal(entries_shown("Ann") + entries_shown(ANN), 0);
    for (int i = 0; i < 50; i++) {
        struct decision *login = ann("/?user=ann");
        assert_true(passes(login));
        visit_answer(login, 302, -1);
        assert_false(passes(visit(&limiter, BOB, "/?user=bob")));
    }
    assert_true(passes(ann("/?user=ann")));
    assert_false(passes(ann("/?user=ann")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refused_requests_use_up_nothing),
        cmocka_unit_test(all_limits_are_charged_or_none_in_either_order),
        cmocka_unit_test(a_retry_at_retry_after_passes),
        cmocka_unit_test(the_longest_wait_is_the_one_told),
        cmocka_unit_test(a_cost_that_can_never_fit_is_not_charged),
        cmocka_unit_test(a_reported_cost_replaces_the_deposit_even_into_debt),
        cmocka_unit_test(usage_outlasts_a_reload),
        cmocka_unit_test(a_leaky_bucket_delays_and_then_refuses),
        cmocka_unit_test(enough_refusals_in_one_window_earn_a_ban),
        cmocka_unit_test(a_ban_for_an_invented_value_falls_on_the_address),
        cmocka_unit_test(a_dry_run_affects_nothing_else),
        cmocka_unit_test(a_peek_charges_nothing),
        cmocka_unit_test(newcomers_past_max_clients_share_buckets_and_evict_nobody),
        cmocka_unit_test(a_refund_is_taken_first_and_returned_on_success),
        cmocka_unit_test(strangers_cannot_lock_an_owner_out_for_30_days),
        cmocka_unit_test(rotating_values_meets_the_address_ceiling),
        cmocka_unit_test(an_unknown_key_is_limited_as_its_address),
        cmocka_unit_test(plans_and_exemptions_go_by_address),
        cmocka_unit_test(a_doubtful_exception_does_not_count),
        cmocka_unit_test(no_request_runs_without_its_slot),
        cmocka_unit_test(late_refunds_fill_a_token_bucket_only_once),
        cmocka_unit_test(a_whole_burst_is_refunded_in_any_order),
        cmocka_unit_test(a_dropped_waiters_turn_is_reused_only_if_nobody_waits_behind_it),
        cmocka_unit_test(a_plan_drains_no_bucket_but_its_own),
        cmocka_unit_test(a_plan_that_is_given_its_own_rate_keeps_what_it_used),
        cmocka_unit_test(a_long_log_follows_its_client_out_of_overflow),
        cmocka_unit_test(reset_lets_one_client_out_of_overflow_and_no_other),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
