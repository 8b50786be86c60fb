/* What a replay is made of: log lines, their order, and the percentiles. */
#include "replay/access_log.h"
#include "replay/peaks.h"
#include "replay/sorter.h"
#include "support.h"

#define WHEN " [01/Jan/2027:00:00:00 +0000] "
#define WHAT "\"GET / HTTP/1.1\" 200 5"

static struct access parsed(const char *line)
{
    struct access access;
    assert_null(access_parse(arena_string(&scratch, line), &access));
    return access;
}

TEST(a_combined_line_gives_all_its_fields)
{
    const struct access access = parsed("192.0.2.1 - -" WHEN "\"POST /a b?c=\\x22 HTTP/2.0\" 302 - "
                                        "\"-\" \"A \\\"b\\\" c\" \"198.51.100.1\"");
    assert_string_equal(access.method, "POST");
    assert_string_equal(access.target, "/a b?c=\"");
    assert_true(access.status == 302 && access.bytes == 0 && access.referer == nullptr);
    assert_string_equal(access.agent, "A \"b\" c");
    assert_string_equal(access.forwarded, "198.51.100.1");
}

TEST(the_client_is_found_among_the_leading_words)
{
    static const char *const cases[][4] = {
        {"192.0.2.1 - -", "192.0.2.1", "", ""},
        {"pc.example.org - ann", "pc.example.org", "", "ann"},
        {"192.0.2.1 - ann b smith", "192.0.2.1", "", "ann b smith"},
        {"192.0.2.1 example.org -", "192.0.2.1", "example.org", ""},
        {"example.org:443 2001:db8::1 - ann", "2001:db8::1", "example.org:443", "ann"},
        {"example.org 192.0.2.1 - ann smith", "192.0.2.1", "example.org", "ann smith"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct access access = parsed(arena_printf(&scratch, "%s" WHEN WHAT, cases[i][0]));
        assert_string_equal(access.client, cases[i][1]);
        assert_string_equal(access.host != nullptr ? access.host : "", cases[i][2]);
        assert_string_equal(access.user != nullptr ? access.user : "", cases[i][3]);
    }
}

static int64_t time_of(const char *text)
{
    return parsed(arena_printf(&scratch, "::1 - - [%s] " WHAT, text)).time - NEW_YEAR;
}

TEST(times_have_zones_and_fractions)
{
    assert_int_equal(time_of("01/Jan/2027:05:30:00.25 +0530"), 250);
    assert_int_equal(time_of("31/Dec/2026:16:00:01.123456 -0800"), 1123);
    assert_int_equal(time_of("29/Feb/2028:00:00:00 +0000"), (365 + 59) * DAY);
}

TEST(an_unreadable_line_says_what_it_lacks)
{
    static const char *const cases[][2] = {
        {"", "no time"},
        {"::1 - - [29/Feb/2027:00:00:00 +0000] " WHAT, "no time"},
        {"::1 - - [01/Jan/2027:24:00:00 +0000] " WHAT, "no time"},
        {"::1" WHEN WHAT, "no client"},
        {"::1 - -" WHEN "\"-\" 408 -", "no request"},
        {"::1 - -" WHEN "\"GET / HT", "no status"},
    };
    struct access access;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(access_parse(arena_string(&scratch, cases[i][0]), &access), cases[i][1]);
}

static char *text_of(const struct dated_line *line)
{
    return arena_string(&scratch, repeated(line->file == 0 ? "a" : "b", (size_t)line->number % 50));
}

static void check_sorting(size_t memory, int count)
{
    random_seed(1);
    struct sorter *sorter = sorter_new(memory);
    for (int i = 0; i < count; i++) {
        struct dated_line line = {random_between(0, 40), i / 2, i % 2};
        line.text = text_of(&line);
        assert_true(sorter_add(sorter, &line));
    }
    int64_t last = -1;
    int seen = 0;
    for (const struct dated_line *line; (line = sorter_next(sorter)) != nullptr; seen++) {
        const int64_t order = (line->time * 2 + line->file) * count + line->number;
        assert_true(order > last);
        assert_string_equal(line->text, text_of(line));
        last = order;
    }
    assert_int_equal(seen, count);
    assert_int_equal(sorter_error(sorter), 0);
    sorter_free(sorter);
}

TEST(lines_are_sorted_in_any_memory)
{
    check_sorting(1000000, 0);
    check_sorting(1000000, 3000);
    check_sorting(2000, 3000);
    check_sorting(sizeof(struct dated_line) + 50, 100);
}

TEST(percentiles_are_of_each_clients_highest_use)
{
    struct peaks peaks = {};
    assert_int_equal(peaks_finish(&peaks).clients, 0);
    for (int64_t use = 0; use <= 2000; use++) {
        peaks_note(&peaks, hash_pair(0, (uint64_t)use), use);
        peaks_note(&peaks, hash_pair(0, (uint64_t)use), use / 2);
    }
    const struct peak_summary summary = peaks_finish(&peaks);
    assert_true(summary.clients == 2000 && summary.highest == 2000);
    assert_true(summary.median == 1000 && summary.p99 == 1980 && summary.p999 == 1998);
}

TEST(too_many_clients_leave_a_fair_sample)
{
    struct peaks peaks = {};
    for (int64_t use = 1; use <= 500000; use++)
        peaks_note(&peaks, hash_pair(0, (uint64_t)use), use);
    const struct peak_summary summary = peaks_finish(&peaks);
    assert_true(peaks.halvings > 0 && summary.highest == 500000);
    assert_in_range(summary.clients, 495000, 505000);
    assert_in_range(summary.median, 245000, 255000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_combined_line_gives_all_its_fields),
        cmocka_unit_test(the_client_is_found_among_the_leading_words),
        cmocka_unit_test(times_have_zones_and_fractions),
        cmocka_unit_test(an_unreadable_line_says_what_it_lacks),
        cmocka_unit_test(lines_are_sorted_in_any_memory),
        cmocka_unit_test(percentiles_are_of_each_clients_highest_use),
        cmocka_unit_test(too_many_clients_leave_a_fair_sample),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
