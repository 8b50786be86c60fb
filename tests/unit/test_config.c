/* Values and files as people type them, and the errors that they get. */
#include "config/describe.h"
#include "config/lines.h"
#include "config/value.h"
#include "support.h"

enum { BAD = -2 };

struct number_case {
    const char *text;
    int64_t number;
};

TEST(amounts_are_whole_and_unambiguous)
{
    static const struct number_case cases[] = {
        {"1,000", 1000},  {"1_000_000", 1000000},
        {"2.5k", 2500},   {"50 MB", 50000000},
        {"1.5KiB", 1536}, {"999999999999999", RATE_AMOUNT_MAX},
        {"1.000", BAD},   {"1,00", BAD},
        {"0,500", BAD},   {"-1", BAD},
        {"", BAD},        {"1e3", BAD},
        {"1000TB", BAD},  {"99999999999999999999999", BAD},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t amount = 0;
        const char *problem = value_amount(cases[i].text, &amount);
        assert_int_equal(problem == nullptr ? amount : BAD, cases[i].number);
    }
}

TEST(durations_need_their_unit)
{
    static const struct number_case cases[] = {
        {"500ms", 500},
        {"15m", 15 * MINUTE},
        {"2 Hours", 2 * HOUR},
        {"1.5d", 36 * HOUR},
        {"1h 30min", 90 * MINUTE},
        {"1 week", WEEK},
        {"0", 0},
        {"30", BAD},
        {"0.5ms", BAD},
        {"11y", BAD},
        {"9y 9y", BAD},
        {"5 mint", BAD},
        {"s", BAD},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t duration = 0;
        const char *problem = value_duration(cases[i].text, &duration);
        assert_int_equal(problem == nullptr ? duration : BAD, cases[i].number);
    }
}

static struct rate check_rate(const char *text, int64_t amount, int64_t window)
{
    struct allowance allowance = {};
    assert_null(value_rate(text, &allowance));
    assert_int_equal(allowance.rate.amount, amount);
    assert_int_equal(allowance.rate.window, window);
    return allowance.rate;
}

TEST(rates_are_read_in_their_usual_spellings)
{
    check_rate("100/min", 100, MINUTE);
    check_rate("5 / 15min", 5, 15 * MINUTE);
    check_rate("1000 requests per day", 1000, DAY);
    check_rate("10r/s", 10, SECOND);
    check_rate("50MB/hour", 50000000, HOUR);
    check_rate("Unlimited", RATE_UNLIMITED, SECOND);
    check_rate("0", 0, SECOND);
    assert_true(check_rate("9/month", 9, 30 * DAY).monthly);
    assert_false(check_rate("9/30d", 9, 30 * DAY).monthly);
    static const char *const bad[] = {"100", "100/", "0.5/s", "1/0s", "1/2months", "1/60", "1/s x"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_non_null(value_rate(bad[i], &(struct allowance){}));
}

TEST(a_ban_has_a_time_and_a_count)
{
    struct ban_rule ban;
    assert_null(value_ban("15min after 10", &ban));
    assert_true(ban.duration == 15 * MINUTE && ban.after == 10);
    assert_null(value_ban("1h", &ban));
    assert_int_equal(ban.after, 1);
    assert_non_null(value_ban("1h after 0", &ban));
    assert_non_null(value_ban("after 3", &ban));
}

TEST(redis_is_a_url_or_a_socket)
{
    struct redis_settings redis;
    assert_null(value_redis(&scratch, "/etc", "redis://ann:p%40:/@[::1]:7000/2", &redis));
    assert_string_equal(redis.user, "ann");
    assert_string_equal(redis.password, "p@:/");
    assert_string_equal(redis.host, "::1");
    assert_true(redis.port == 7000 && redis.database == 2);
    assert_null(value_redis(&scratch, "/etc", "run/r.sock", &redis));
    assert_string_equal(redis.socket, "/etc/run/r.sock");
    static const char *const bad[] = {"rediss://h", "redis://", "redis://h:70000", "redis://h/x"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_non_null(value_redis(&scratch, "/etc", bad[i], &redis));
}

static int set_up(void **state)
{
    *state = arena_string(&scratch, folder_make());
    return 0;
}

static int tear_down(void **state)
{
    folder_remove(*state);
    return 0;
}

static struct config *load(void **state, const char *content)
{
    return config_load(folder_write(*state, "a.ini", content), nullptr);
}

static const char *errors_of(void **state, const char *content)
{
    struct config *config = load(state, content);
    const char *errors = arena_string(&scratch, text_string(&config->errors));
    config_free(config);
    return errors;
}

TEST(the_smallest_file_gets_the_defaults)
{
    struct config *config = config_of("[app]\ncgi = bin\n[limit]\nrate = 1/s");
    const struct limit *limit = &config->limits.items[0];
    assert_string_equal(config->apps.items[0].cgi, "/unit/bin");
    assert_true(limit->algorithm == SLIDING_LOG && limit->per.items[0].kind == PER_CLIENT);
    assert_true(limit->costs.rest == 1 && limit->queue == 10 && limit->wait == 10 * SECOND);
    assert_true(config->server.ipv6_prefix == 64 && config->store.max_clients == 1000000);
    config_free(config);
}

TEST(a_file_is_read_as_people_type_it)
{
    struct config *config = load(state, "\xef\xbb\xbf; a comment\r\n"
                                        "  [ Limit  API ]  # another\r\n"
                                        "\tRATE = \"100/min\" ; and another\r\n"
                                        "    Rate.Paid:1,000\xc2\xa0per min\r\n"
                                        "    Algorithm = Token Bucket\r\n"
                                        "    Dry-Run = YES\r\n"
                                        "    refund = 302, body:\"a # b\"\r\n"
                                        "[plan paid]\r\n"
                                        "users = ann, bob \"c d\"\r\n"
                                        "users = e#f");
    assert_string_equal(text_string(&config->errors), "");
    const struct limit *limit = config_limit(config, "api");
    assert_true(limit->dry_run && limit->algorithm == TOKEN_BUCKET);
    assert_int_equal(limit_allowance(limit, "paid")->rate.burst, 1000);
    assert_int_equal(limit_allowance(limit, "other")->rate.amount, 100);
    assert_string_equal(limit->refund.items[1].text, "a # b");
    assert_int_equal(config->plans.items[0].users.count, 4);
    assert_string_equal(config->plans.items[0].users.items[3], "e#f");
    config_free(config);
}

TEST(long_lines_are_taken_whole_or_refused)
{
    const char *value = repeated("x", LINE_SIZE_MAX - strlen("env = A="));
    const char *fits =
        arena_printf(&scratch, "[app%sname]\ncgi = a\nenv = A=%s", repeated(" ", 300), value);
    struct config *config = config_of(fits);
    assert_string_equal(config->apps.items[0].name, "name");
    assert_string_equal(config->apps.items[0].env.items[0] + 2, value);
    config_free(config);
    assert_contains(errors_of(state, arena_printf(&scratch, "%sx", fits)), "a.ini:3: the line is");
}

TEST(address_lists_come_from_files_too)
{
    static const char content[] = "[server]\nexempt = ::1, @list\n[limit]\nrate = 1/s\n";
    assert_contains(errors_of(state, content), "a.ini:2: exempt = ::1, @list: cannot read");
    folder_write(*state, "list", "# ours\r\n192.0.2.0/24 198.51.100.1\r\n");
    struct config *config = load(state, content);
    assert_int_equal(config->server.exempt.count, 3);
    config_free(config);
    folder_write(*state, "list", "::2\n192.0.2\n");
    assert_contains(errors_of(state, content), "list:2: \"192.0.2\" is not an address");
}

TEST(each_mistake_is_named_with_its_line)
{
    static const char *const cases[][2] = {
        {"", "1: there is no [app]"},
        {"rate = 1/s", "1: \"rate\" needs a section"},
        {"[limits]\nrate = 1/s", "1: [limits]: expected"},
        {"[limit a\nrate = 1/s", "1: a section's title"},
        {"[limit a b]\nrate = 1/s", "1: [limit a b]: a name has"},
        {"\n[server]\n[limit]\nrate = 1/s", "2: this section is empty"},
        {"[limit]\nrate 1/s", "2: expected \"name = value\""},
        {"[limit]\nrat = 1/s", "2: [limit] has no setting \"rat\""},
        {"[limit]\nexempt = ::1", "2: [limit] has no setting \"exempt\"; it belongs in [server]"},
        {"[limit]\nrate =", "2: rate: the value is missing"},
        {"[limit]\nrate = 1/s\nrate = 2/s", "3: rate = 2/s: this section has set it"},
        {"[app]\ncgi = a\ncgi = b", "3: cgi = b: line 2 has set it"},
        {"[limit a]\nrate = 1/s\n[limit A]\nrate = 1/s", "3: [limit A]: there is such a section"},
        {"[limit a]\nmatch = /", "1: [limit a] needs a rate"},
        {"[limit]\nrate = 1/s\nburst = 5", "3: burst needs algorithm"},
        {"[limit]\nrate = 1/s\nper = all\nban = 1h", "4: ban would ban everyone"},
        {"[limit]\nrate = 1/month\nalgorithm = sliding-log", "2: a calendar month"},
        {"[limit]\nrate = 1/s\nper = header", "3: per = header: expected"},
        {"[server]\nthreads = 0", "2: threads = 0: expected a number from 1"},
        {"[app]\ntimeout = 5s", "1: an [app] needs either"},
        {"[app]\nfastcgi = a.sock\n[limit]\nrate = 1/s\nunit = cpu-ms", "5: unit = cpu-ms needs"},
        {"[app]\nfastcgi = a.sock\n[limit]\nconcurrent = 1\nunit = cpu-ms",
         "5: unit = cpu-ms needs"},
        {"[limit a]\nrate = 1/s\ninstead_of = a", "3: instead_of = a: that limit has"},
        {"[app]\nfastcgi = [::x]:9000", "2: fastcgi = [::x]:9000: expected a socket's path"},
        {"[plan p]\ngrant = 302", "2: grant needs the cookie"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(errors_of(state, cases[i][0]),
                        arena_printf(&scratch, "/a.ini:%s", cases[i][1]));
}

TEST(a_mistake_between_sections_is_named_with_its_own_file)
{
    struct text bundle = {};
    static const char files[] = "/a.ini\0[app]\nfastcgi = a.sock\n[server]\nrefusal_html = page\0"
                                "/page\0{{status}}\n\n{{stats}}\0/a.d\0b.ini/c.ini/\0"
                                "/a.d/b.ini\0[limit b]\nrate = 1/s\nunit = cpu-ms\0"
                                "/a.d/c.ini\0[limit c]\nrate = 1/s";
    text_add(&bundle, files, sizeof files);
    struct config *config = config_load("/a.ini", &bundle);
    assert_contains(config->errors.bytes, "/a.ini:4: refusal_html = page: page:3: {{stats}} is");
    assert_contains(config->errors.bytes, "\n/a.d/b.ini:3: unit = cpu-ms needs");
    config_free(config);
    text_free(&bundle);
}

TEST(all_mistakes_are_reported_in_one_run)
{
    const char *errors = errors_of(state, "[app]\ncgi\nenv = secret\n[limit a]\nrate = x\n"
                                          "status = 200\n[nonsense]\n[plan p]\n");
    static const int lines[] = {2, 3, 5, 6, 7, 8};
    assert_null(strstr(errors, "secret"));
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        errors =
            string_after(errors, arena_printf(&scratch, "%s/a.ini:%d: ", (char *)*state, lines[i]));
        assert_non_null(errors);
        errors = strchr(errors, '\n') + 1;
    }
    assert_string_equal(errors, "");
}

TEST(numbers_and_durations_are_written_for_people)
{
    static const int64_t numbers[] = {0, 999, 1000, -123456, 1234567};
    static const int64_t durations[] = {0, 1500, MINUTE, 90 * MINUTE, 2 * WEEK};
    struct text text = {};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        text_printf(&text, "%s %s;", describe_number(&scratch, numbers[i]),
                    describe_duration(&scratch, durations[i]));
    assert_string_equal(text_keep(&text, &scratch),
                        "0 0 seconds;999 1500 milliseconds;1,000 1 "
                        "minute;-123,456 90 minutes;1,234,567 2 weeks;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(amounts_are_whole_and_unambiguous),
        FIXTURE_TEST(durations_need_their_unit),
        FIXTURE_TEST(rates_are_read_in_their_usual_spellings),
        FIXTURE_TEST(a_ban_has_a_time_and_a_count),
        FIXTURE_TEST(redis_is_a_url_or_a_socket),
        FIXTURE_TEST(the_smallest_file_gets_the_defaults),
        FIXTURE_TEST(a_file_is_read_as_people_type_it),
        FIXTURE_TEST(long_lines_are_taken_whole_or_refused),
        cmocka_unit_test(numbers_and_durations_are_written_for_people),
        FIXTURE_TEST(address_lists_come_from_files_too),
        FIXTURE_TEST(each_mistake_is_named_with_its_line),
        FIXTURE_TEST(a_mistake_between_sections_is_named_with_its_own_file),
        FIXTURE_TEST(all_mistakes_are_reported_in_one_run),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
