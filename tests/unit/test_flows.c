/* Kinds, flows and allowances, on a clock of their own. */
#include "queue/allowance.h"
#include "queue/flows.h"
#include "support.h"

enum { CORES = 2 };

static struct kind_table *table;
static struct kind_tree tree;
static int64_t now;
static uint32_t askers;

static int set_up(void **)
{
    table = alloc_zeroed(1, sizeof *table);
    now = DAY;
    random_seed(14);
    return 0;
}

static int tear_down(void **)
{
    free(table);
    return 0;
}

static void pass(int64_t duration)
{
    now += duration;
    if (!flows_fade(table, now))
        return;
    kinds_survey(table, &tree, now);
    flows_share_out(table, &tree, CORES, now);
}

static struct words words_for(const char *url)
{
    struct arena arena = {};
    struct request request;
    request_init(&request, &arena, PARAMS(arena_printf(&arena, "REQUEST_URI=%s", url)), true);
    const struct words words = words_of(&request);
    arena_free(&arena);
    return words;
}

/* From a new address. */
static struct flow ask(const char *url)
{
    const struct words words = words_for(url);
    struct flow flow = {.path = kinds_find(table, &words, ++askers, now)};
    flow.cost = flows_expect(table, &flow.path);
    flows_ask(table, &flow);
    return flow;
}

static void run(const struct flow *flow, int64_t cost)
{
    flows_charge(table, flow);
    flows_settle(table, flow, cost);
}

static int any(int64_t count)
{
    return (int)random_between(0, count - 1);
}

struct outcome {
    int light_asked;
    int light_overflowed;
    int crawl_asked;
    int crawl_overflowed;
};

/* Ten times what the cores can do, and a light request a second. Counts from the third second. */
static struct outcome crawl(const char *(*crawled)(void), const char *(*light)(void))
{
    struct outcome outcome = {};
    for (int64_t time = 0; time < 20 * SECOND; time++, pass(1)) {
        const bool counts = time >= 3 * SECOND;
        const struct flow flow = ask(crawled());
        outcome.crawl_asked += counts;
        outcome.crawl_overflowed += counts && flows_overflows(table, &flow, 0);
        if (time % 10 == 0)
            run(&flow, 20);
        if (time % SECOND != 0)
            continue;
        const struct flow other = ask(light());
        outcome.light_asked += counts;
        outcome.light_overflowed += counts && flows_overflows(table, &other, 0);
        run(&other, 2);
    }
    return outcome;
}

static void assert_told_apart(struct outcome outcome)
{
    assert_true(outcome.light_asked > 0);
    assert_int_equal(outcome.light_overflowed, 0);
    assert_true(outcome.crawl_overflowed > outcome.crawl_asked * 97 / 100);
}

static const char *page_of_one_of_a_thousand(void)
{
    static const char *const pages[] = {"commit", "blame", "diff", "tree"};
    return arena_printf(&scratch, "/cgit/r%d/%s/f%d.c?id=%x", any(1000), pages[any(4)], any(500),
                        any(1 << 30));
}

static const char *feed_of_one_of_a_thousand(void)
{
    return arena_printf(&scratch, "/cgit/r%d/atom", any(1000));
}

TEST(a_thousand_repositories_get_one_share_and_their_feeds_another)
{
    assert_told_apart(crawl(page_of_one_of_a_thousand, feed_of_one_of_a_thousand));
}

static const char *action_in_any_order(void)
{
    const char *action = any(2) ? "a=blame" : "a=commitdiff";
    const int hash = any(1 << 30);
    return any(2) ? arena_printf(&scratch, "/gitweb.cgi?p=r.git;%s;h=%x", action, hash)
                  : arena_printf(&scratch, "/gitweb.cgi?h=%x&%s&p=r.git", hash, action);
}

static const char *light_action(void)
{
    return "/gitweb.cgi?p=r.git;a=rss;h=main";
}

TEST(an_action_in_the_query_is_a_kind)
{
    assert_told_apart(crawl(action_in_any_order, light_action));
}

static const char *invented_once(void)
{
    return arena_printf(&scratch, "/cgit/r/%x/%x?%x=1", any(1 << 30), any(1 << 30), any(1 << 30));
}

static const char *invented_and_repeated(void)
{
    return arena_printf(&scratch, "/cgit/r/x%d/y%d", any(200), any(20));
}

static const char *the_feed(void)
{
    return "/cgit/r/atom";
}

static void poll_the_feed(void)
{
    const struct flow flow = ask(the_feed());
    run(&flow, 2);
    pass(MINUTE);
}

TEST(words_that_are_used_once_bury_no_neighbour)
{
    poll_the_feed();
    assert_told_apart(crawl(invented_once, the_feed));
}

TEST(nor_do_words_that_many_addresses_repeat)
{
    poll_the_feed();
    assert_told_apart(crawl(invented_and_repeated, the_feed));
}

TEST(a_word_that_comes_late_gets_its_kind_once_two_addresses_use_it)
{
    crawl(invented_once, invented_once);
    assert_told_apart(crawl(invented_once, the_feed));
}

TEST(the_order_gives_equal_cpu_time_where_flows_part_however_they_spread_below)
{
    int64_t had[2] = {};
    for (int turn = 0; turn < 5000; turn++) {
        const struct flow flows[] = {ask("/narrow"),
                                     ask(arena_printf(&scratch, "/wide/%d/%d", any(20), any(20)))};
        const int next = flows_fork(table, &flows[0], &flows[1]).by_usage > 0;
        const int64_t cost = next == 0 ? 100 : random_between(1, 20);
        run(&flows[next], cost);
        had[next] += cost;
        pass(cost);
    }
    assert_in_range(had[0] * 100 / had[1], 90, 110);
}

TEST(a_kind_learns_its_cost_and_a_new_one_goes_by_its_parent)
{
    for (int i = 0; i < 30; i++) {
        const struct flow cheap = ask("/a/cheap");
        const struct flow dear = ask("/b/dear");
        run(&cheap, 3);
        run(&dear, 300);
    }
    assert_in_range((int)ask("/a/cheap").cost, 2, 4);
    assert_in_range((int)ask("/b/dear").cost, 290, 310);
    assert_in_range((int)ask("/b/new").cost, 290, 310);
}

TEST(an_overflow_ends_with_the_crawl)
{
    crawl(action_in_any_order, light_action);
    assert_true(table->overflowing > 0);
    pass(MINUTE);
    assert_int_equal(table->overflowing, 0);
    const struct flow flow = ask(action_in_any_order());
    assert_false(flows_overflows(table, &flow, 0));
}

TEST(a_table_of_garbage_mends_itself)
{
    for (size_t i = 0; i < sizeof *table; i++)
        ((uint8_t *)table)[i] = (uint8_t)any(256);
    crawl(action_in_any_order, light_action);
    pass(HOUR);
    assert_told_apart(crawl(action_in_any_order, light_action));
}

static int64_t spend_for_a_minute(uint64_t cookies, uint64_t addresses)
{
    struct allowance_table *allowances = alloc_zeroed(1, sizeof *allowances);
    int64_t spent = 0;
    for (uint64_t time = 0; time < MINUTE; time++) {
        if (allowance_take(allowances, hash_pair(1, time % cookies), hash_pair(2, time % addresses),
                           50, now + (int64_t)time))
            spent += 50;
    }
    free(allowances);
    return spent;
}

TEST(a_shared_cookie_has_one_allowance_and_so_has_an_address_that_mints_them)
{
    assert_in_range(spend_for_a_minute(1, 1), 19'900, 20'100);
    assert_in_range(spend_for_a_minute(1, 100'000), 19'900, 20'100);
    assert_in_range(spend_for_a_minute(2, 1), 39'800, 40'200);
    assert_in_range(spend_for_a_minute(100'000, 1), 79'900, 80'100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_thousand_repositories_get_one_share_and_their_feeds_another),
        FIXTURE_TEST(an_action_in_the_query_is_a_kind),
        FIXTURE_TEST(words_that_are_used_once_bury_no_neighbour),
        FIXTURE_TEST(nor_do_words_that_many_addresses_repeat),
        FIXTURE_TEST(a_word_that_comes_late_gets_its_kind_once_two_addresses_use_it),
        FIXTURE_TEST(the_order_gives_equal_cpu_time_where_flows_part_however_they_spread_below),
        FIXTURE_TEST(a_kind_learns_its_cost_and_a_new_one_goes_by_its_parent),
        FIXTURE_TEST(an_overflow_ends_with_the_crawl),
        FIXTURE_TEST(a_table_of_garbage_mends_itself),
        FIXTURE_TEST(a_shared_cookie_has_one_allowance_and_so_has_an_address_that_mints_them),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
