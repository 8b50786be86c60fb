/* Arithmetic, escaping, paths and arenas. */
#include "support.h"
#include "util/file.h"
#include "util/json.h"

TEST(multiply_divide_is_exact)
{
#ifdef __SIZEOF_INT128__
    __extension__ typedef __int128 wide;
    random_seed(1);
    for (int i = 0; i < 100000; i++) {
        int64_t n[3];
        for (size_t j = 0; j < COUNT_OF(n); j++) {
            const int64_t most = NUMBER_HUGE >> (i % 2 * random_between(0, 60));
            n[j] = random_between(0, 7) == 0 ? most : random_between(j == 2, most);
        }
        const wide product = (wide)n[0] * n[1];
        const struct quotient result = multiply_divide(n[0], n[1], n[2]);
        if (product / n[2] >= NUMBER_HUGE)
            assert_true(result.whole == NUMBER_HUGE);
        else
            assert_true(result.whole == product / n[2] && result.rest == product % n[2]);
    }
#endif
    const struct quotient known = multiply_divide(NUMBER_HUGE - 1, NUMBER_HUGE - 1, NUMBER_HUGE);
    assert_true(known.whole == NUMBER_HUGE - 2 && known.rest == 1);
}

/* Stored ids depend on these. The values are those of FNV-1a and SplitMix64. */
TEST(hashes_never_change)
{
    assert_true(hash_bytes(0, "a", 1) == UINT64_C(0xaf63dc4c8601ec8c));
    assert_true(hash_pair(0, 0) == UINT64_C(0xe220a8397b1dcdaf));
}

static void printable(struct text *text, const char *string)
{
    text_printable(text, string, " %");
}

static const char *escaped(void (*escape)(struct text *, const char *), const char *string)
{
    struct text text = {};
    escape(&text, string);
    return text_keep(&text, &scratch);
}

TEST(text_cannot_become_syntax)
{
    assert_string_equal(escaped(text_json, "a\"\\\n\xff"), "a\\u0022\\u005c\\u000a\\ufffd");
    assert_string_equal(escaped(text_html, "<a&'\">\1"), "&#60;a&#38;&#39;&#34;&#62;&#65533;");
    assert_string_equal(escaped(printable, "a b%\r\n\033\177"), "a%20b%25%0D%0A%1B%7F");
}

TEST(json_nests_with_commas_between_items)
{
    struct json json = json_begin();
    json_open_array(&json, "empty");
    json_close(&json);
    json_open_array(&json, "items");
    json_open_object(&json, nullptr);
    json_integer(&json, "least", INT64_MIN);
    json_string(&json, "none", nullptr);
    json_close(&json);
    json_string(&json, nullptr, "\"");
    json_close(&json);
    json_boolean(&json, "last", true);
    struct text text = json_finish(&json);
    assert_string_equal(text_keep(&text, &scratch),
                        "{\"empty\": [], \"items\": [{\"least\": -9223372036854775808, "
                        "\"none\": null}, \"\\u0022\"], \"last\": true}\n");
}

TEST(only_sound_utf8_is_printed)
{
    static const char sound[] = "\xc3\xa9\xe2\x82\xac\xf0\x9f\x99\x82";
    assert_string_equal(escaped(printable, sound), sound);
    static const char *const unsound[] = {"%C0%AF",    "%ED%A0%80", "%F4%90%80%80", "%E2%82",
                                          "%E2%80%AE", "%C2%9B",    "%80"};
    for (size_t i = 0; i < COUNT_OF(unsound); i++) {
        char *bytes = arena_string(&scratch, unsound[i]);
        percent_decode(bytes, false);
        assert_string_equal(escaped(printable, bytes), unsound[i]);
    }
}

TEST(strings_are_searched_by_word_and_by_character)
{
    static const char *const names[] = {"GET", "PUT", nullptr};
    assert_int_equal(string_index("put", names, strcasecmp), 1);
    assert_int_equal(string_index("put", names, strcmp), -1);
    assert_true(string_consists_of("80", DIGITS));
    assert_false(string_consists_of("80a", DIGITS));
    assert_false(string_consists_of("", DIGITS));
}

TEST(text_grows_to_any_size)
{
    for (size_t size = 0; size < 600; size++) {
        struct text text = {};
        text_printf(&text, "%s", repeated("x", size));
        text_printf(&text, "%s", repeated("x", size));
        assert_string_equal(text_keep(&text, &scratch), repeated("xx", size));
    }
}

TEST(paths_are_normalized)
{
    static const char *const cases[][2] = {
        {"/", "/"},
        {"//", "/"},
        {"/a/", "/a"},
        {"/a//b/./c", "/a/b/c"},
        {"/a/b/../c", "/a/c"},
        {"/../../a", "/a"},
        {"/a/..", "/"},
        {"/.../..a/.b", "/.../..a/.b"},
        {"/a/./../.", "/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *path = arena_string(&scratch, cases[i][0]);
        path_normalize(path);
        assert_string_equal(path, cases[i][1]);
    }
    assert_string_equal(path_resolve(&scratch, "/etc/x", "../a"), "/etc/a");
    assert_string_equal(path_resolve(&scratch, "/etc/x", "/a"), "/a");
}

TEST(lists_keep_their_items_as_they_grow)
{
    struct {
        int *items;
        size_t count;
    } list = {};
    for (int i = 0; i < 5000; i++) {
        int *item = ARENA_APPEND(&scratch, &list);
        assert_int_equal(*item, 0);
        *item = i;
        arena_string(&scratch, "in between");
    }
    for (int i = 0; i < 5000; i++)
        assert_int_equal(list.items[i], i);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiply_divide_is_exact),
        cmocka_unit_test(hashes_never_change),
        cmocka_unit_test(text_cannot_become_syntax),
        cmocka_unit_test(json_nests_with_commas_between_items),
        cmocka_unit_test(only_sound_utf8_is_printed),
        cmocka_unit_test(strings_are_searched_by_word_and_by_character),
        cmocka_unit_test(text_grows_to_any_size),
        cmocka_unit_test(paths_are_normalized),
        cmocka_unit_test(lists_keep_their_items_as_they_grow),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
