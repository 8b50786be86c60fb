/* Addresses, sets of networks, and whose word is taken for where a request came from. */
#include "host/host.h"
#include "support.h"
#include "util/domain.h"

#define XFF "HTTP_X_FORWARDED_FOR"

static const char *spelled(struct network network)
{
    char *text = arena_alloc(&scratch, NETWORK_TEXT_SIZE);
    network_format(&network, text);
    return text;
}

/* An IPv6 address is cut to its /64. */
static const char *client_of(const char *text)
{
    struct address address;
    return address_parse(text, &address) ? spelled(network_of_client(&address, 64)) : "bad";
}

TEST(an_address_has_one_spelling)
{
    static const char *const cases[][2] = {
        {"192.0.2.1:1000", "192.0.2.1"},
        {"::ffff:192.0.2.1", "192.0.2.1"},
        {"[::FFFF:c000:201]:_hidden", "192.0.2.1"},
        {"[2001:DB8::1]:443", "2001:db8::/64"},
        {"2001:db8:0:1:2:3:4:5", "2001:db8:0:1::/64"},
        {"fe80::1%eth0", "fe80::/64"},
    };
    static const char *const bad[] = {
        "",     "unknown", "192.0.2",    "192.0.2.256", "192.0.2.1:x",
        "[::1", "[::1]x",  "192.0.2.1:", "0xc0000201",  "192.0.2.1/8"};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(client_of(cases[i][0]), cases[i][1]);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_string_equal(client_of(bad[i]), "bad");
    assert_string_equal(client_of(repeated("1", 500)), "bad");
}

TEST(ranges_are_cut_to_their_length)
{
    static const char *const cases[][2] = {
        {"192.0.2.77/26", "192.0.2.64/26"},
        {"192.0.2.1/32", "192.0.2.1"},
        {"192.0.2.1/0", "0.0.0.0/0"},
        {"2001:db8:ffff::/33", "2001:db8:8000::/33"},
        {"::ffff:192.0.2.1/120", "192.0.2.0/24"},
        {"192.0.2.1/33", "bad"},
        {"::/129", "bad"},
        {"::/", "bad"},
        {"::/-1", "bad"},
    };
    struct network network;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(network_parse(cases[i][0], &network) ? spelled(network) : "bad",
                            cases[i][1]);
}

static struct address address_numbered(int64_t number)
{
    return (struct address){
        {0x20, 0x01, 0x0d, 0xb8, [14] = (uint8_t)(number >> 8), (uint8_t)number}};
}

TEST(a_set_holds_what_any_of_its_networks_does)
{
    enum { SPACE = 1024 };
    random_seed(1);
    for (int run = 0; run < 100; run++) {
        struct network_set set = {};
        bool held[SPACE] = {};
        for (int i = 0; i < run / 2; i++) {
            const int64_t number = random_between(0, SPACE - 1);
            const int free_bits = (int)random_between(0, 6);
            const struct address address = address_numbered(number);
            *ARENA_APPEND(&scratch, &set) = network_around(&address, ADDRESS_BITS - free_bits);
            memset(&held[number >> free_bits << free_bits], true, (size_t)1 << free_bits);
        }
        network_set_sort(&set);
        for (int number = 0; number < SPACE; number++) {
            const struct address address = address_numbered(number);
            assert_int_equal(network_set_contains(&set, &address), held[number]);
        }
    }
}

/* The address; or "?" and each candidate. Proxies in 10.0.0.0/8 are trusted. */
static const char *origin_of(const char *param, const char *const *params)
{
    struct network trusted;
    network_parse("10.0.0.0/8", &trusted);
    const struct origin origin =
        origin_find(request_with(params), &(struct proxies){{&trusted, 1}, param});
    struct text text = {};
    text_put(&text, origin.known ? "" : "?");
    for (size_t i = 0; i < origin.candidates.count; i++)
        text_printf(&text, "%s%s", text.size > 0 ? " " : "",
                    spelled((struct network){origin.candidates.items[i], ADDRESS_BITS}));
    return text_keep(&text, &scratch);
}

static void check_header(const char *param, const char *header, const char *expected)
{
    const char *line = arena_printf(&scratch, "%s=%s", param, header);
    assert_string_equal(origin_of(param, PARAMS("REMOTE_ADDR=10.0.0.1", line)), expected);
}

TEST(the_rightmost_untrusted_entry_is_the_client)
{
    check_header(XFF, "192.0.2.1:1000", "192.0.2.1");
    check_header(XFF, "198.51.100.1, 192.0.2.9", "192.0.2.9");
    check_header(XFF, "junk\",192.0.2.9 , 10.0.0.2,10.0.0.3", "192.0.2.9");
    check_header(XFF, "10.0.0.7, 10.0.0.2", "10.0.0.7");
}

TEST(an_untrusted_peer_is_not_believed)
{
    assert_string_equal(
        origin_of(XFF, PARAMS("REMOTE_ADDR=192.0.2.1", "HTTP_X_FORWARDED_FOR=198.51.100.1")),
        "192.0.2.1");
    assert_string_equal(origin_of(XFF, PARAMS("HTTP_X_FORWARDED_FOR=198.51.100.1")), "?");
}

TEST(a_muddled_header_leaves_only_candidates)
{
    check_header(XFF, "", "? 10.0.0.1");
    check_header(XFF, "192.0.2.9, unknown", "? 192.0.2.9 10.0.0.1");
    assert_string_equal(origin_of(XFF, PARAMS("REMOTE_ADDR=10.0.0.1")), "? 10.0.0.1");
    assert_string_equal(
        origin_of(XFF, PARAMS("REMOTE_ADDR=10.0.0.1", "HTTP_X_FORWARDED_FOR=192.0.2.1",
                              "HTTP_X_FORWARDED_FOR=192.0.2.2")),
        "? 192.0.2.1 192.0.2.2 10.0.0.1");
}

TEST(forwarded_is_read_by_its_for)
{
    check_header("HTTP_FORWARDED", "proto=http; For=\"[2001:db8::1]:80\"", "2001:db8::1");
    check_header("HTTP_FORWARDED", "for=\"x, for=192.0.2.9;by=_a, for=10.0.0.2", "192.0.2.9");
    check_header("HTTP_FORWARDED", "for=_hidden", "? 10.0.0.1");
    check_header("HTTP_FORWARDED", "by=192.0.2.9", "? 10.0.0.1");
}

TEST(a_host_that_the_proxy_quotes_names_no_client)
{
    check_header("HTTP_FORWARDED", "for=192.0.2.9;host=\"a,for=198.51.100.1\"", "192.0.2.9");
    check_header("HTTP_FORWARDED", "host=\"a;for=198.51.100.1;\";for=192.0.2.9", "192.0.2.9");
    check_header("HTTP_FORWARDED", "for=192.0.2.9;host=\"a,for=198.51.100.1;\\\"\\\\\"",
                 "192.0.2.9");
    check_header("HTTP_FORWARDED", "host=a;for=198.51.100.1;for=192.0.2.9", "? 10.0.0.1");
}

TEST(a_domain_ends_at_a_dot)
{
    static const char *const bad[] = {"",        "org",       ".a.org",    "a..org",      "a.org.",
                                      "a b.org", "192.0.2.1", "a\\.b.org", "http://a.org"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(domain_is_valid(bad[i]));
    assert_true(domain_is_valid("17-58-101-179.applebot.apple.com"));
    assert_false(domain_is_valid(arena_printf(&scratch, "%s.org", repeated("a", 64))));
    assert_false(domain_is_valid(arena_printf(&scratch, "%sorg", repeated("a.", 126))));
    assert_true(domain_is_within("A.Example.org", "example.org"));
    assert_true(domain_is_within("example.org", "example.org"));
    assert_false(domain_is_within("badexample.org", "example.org"));
    assert_false(domain_is_within("org", "example.org"));
    assert_string_equal(domain_base("a.b.example.org"), "example.org");
    assert_string_equal(domain_base("example.org"), "example.org");
}

static struct lookup_subject subject_numbered(int64_t number)
{
    return (struct lookup_subject){hash_pair(1, (uint64_t)number), hash_pair(2, (uint64_t)number)};
}

/* Whether it got a lookup, which finds `domain` at once. */
static bool is_looked_up(struct host *host, struct lookup_subject subject, int domain, int64_t now)
{
    const struct lookup_turn turn = lookups_begin(host, &subject, now);
    if (turn.is_to_start)
        lookups_end(host, turn.slot, &subject, domain, now);
    return turn.is_to_start;
}

TEST(an_answer_is_kept_for_as_long_as_it_deserves)
{
    const int64_t cases[][2] = {{3, DAY}, {DOMAIN_NONE, HOUR}, {DOMAIN_UNANSWERED, 30 * SECOND}};
    struct host *host = host_open_private();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct lookup_subject subject = subject_numbered((int64_t)i);
        const int domain = (int)cases[i][0];
        const int64_t end = HOUR + cases[i][1];
        assert_true(is_looked_up(host, subject, domain, HOUR));
        assert_false(is_looked_up(host, subject, domain, end - 1));
        assert_int_equal(lookups_find(host, subject.id, end - 1), max64(domain, DOMAIN_NONE));
        assert_int_equal(lookups_find(host, subject.id, end), DOMAIN_NONE);
        assert_true(is_looked_up(host, subject, domain, end));
    }
    host_close(host);
}

TEST(lookups_that_never_end_keep_their_slots_and_few_wait)
{
    struct host *host = host_open_private();
    int started = 0;
    int waiting = 0;
    for (int number = 0; number < 2000; number++) {
        struct lookup_subject subject = subject_numbered(number);
        subject.is_likely = number >= 1000;
        const struct lookup_turn turn = lookups_begin(host, &subject, HOUR + number * SECOND);
        started += turn.is_to_start;
        waiting += turn.place != nullptr;
        assert_true(started <= (subject.is_likely ? LOOKUP_SLOTS : LANE_SLOTS));
    }
    assert_int_equal(started, LOOKUP_SLOTS);
    assert_int_equal(waiting, LOOKUP_SLOTS);
    host_close(host);
}

/* For five minutes there are 1,000 new addresses a second, and each asks five times in 8 s. */
TEST(an_engine_that_comes_back_is_verified_in_a_flood)
{
    enum { ENGINES = 20, ENGINE_PAUSE = 3000 };
    struct host *host = host_open_private();
    assert_true(is_looked_up(host, subject_numbered(-1), 0, HOUR));
    int64_t lookups = 0;
    for (int64_t tick = 0; tick < 5 * MINUTE; tick++) {
        for (int64_t first = tick; first >= 0 && first > tick - 10 * SECOND; first -= 2 * SECOND)
            lookups += is_looked_up(host, subject_numbered(first), DOMAIN_NONE, HOUR + tick);
        if (tick > MINUTE && tick % ENGINE_PAUSE < ENGINES)
            is_looked_up(host, subject_numbered(-2 - tick % ENGINE_PAUSE), 0, HOUR + tick);
    }
    const int64_t end = HOUR + 5 * MINUTE;
    /* It uses up two lanes, and a few of it are mistaken for addresses that were seen before. */
    assert_in_range(lookups, 1, 2 * (LANE_BURST + 300 * LANE_RATE) + 200);
    for (int engine = 0; engine <= ENGINES; engine++)
        assert_int_equal(lookups_find(host, subject_numbered(-1 - engine).id, end), 0);
    struct lookup_subject neighbour = subject_numbered(-100);
    neighbour.network = subject_numbered(-1).network;
    assert_true(is_looked_up(host, neighbour, 0, end));
    host_close(host);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_has_one_spelling),
        cmocka_unit_test(ranges_are_cut_to_their_length),
        cmocka_unit_test(a_set_holds_what_any_of_its_networks_does),
        cmocka_unit_test(the_rightmost_untrusted_entry_is_the_client),
        cmocka_unit_test(an_untrusted_peer_is_not_believed),
        cmocka_unit_test(a_muddled_header_leaves_only_candidates),
        cmocka_unit_test(forwarded_is_read_by_its_for),
        cmocka_unit_test(a_host_that_the_proxy_quotes_names_no_client),
        cmocka_unit_test(a_domain_ends_at_a_dot),
        cmocka_unit_test(an_answer_is_kept_for_as_long_as_it_deserves),
        cmocka_unit_test(lookups_that_never_end_keep_their_slots_and_few_wait),
        cmocka_unit_test(an_engine_that_comes_back_is_verified_in_a_flood),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
