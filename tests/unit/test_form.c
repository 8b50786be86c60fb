/* Fields from queries and bodies. Whatever was looked at, the app still gets every byte. */
#include "request/cookies.h"
#include "request/form.h"
#include "support.h"

#define FORM      "application/x-www-form-urlencoded"
#define JSON      "application/json"
#define MULTIPART "multipart/form-data; boundary=XX"
#define NOBODY    "(shared)"

static void check_app_gets(struct request *request, const char *body)
{
    struct text got = {};
    char buffer[700];
    for (ssize_t size; (size = request_read(request, buffer, sizeof buffer)) > 0;)
        text_add(&got, buffer, (size_t)size);
    assert_string_equal(text_keep(&got, &scratch), body);
}

/* With a length and in chunks. */
static void check_user(const char *query, const char *type, const char *body, const char *expected)
{
    const char *lengths[] = {arena_printf(&scratch, "CONTENT_LENGTH=%zu", strlen(body)), nullptr};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct request *request =
            request_with(PARAMS(arena_printf(&scratch, "QUERY_STRING=%s", query),
                                arena_printf(&scratch, "CONTENT_TYPE=%s", type), lengths[i]));
        request_give_body(request, body, strlen(body), false);
        const char *user = request_sole_value(request, "user");
        assert_string_equal(user != nullptr ? user : NOBODY, expected);
        check_app_gets(request, body);
    }
}

TEST(values_are_decoded_trimmed_and_folded)
{
    check_user("user=+%41nn%09", "", "", "ann");
    check_user("", FORM "; charset=utf-8", "a=1;+%55ser=Ann", "ann");
    check_user("user=ANN", "", "user=ann", "ann");
    check_user("user=%C3%84nn", "", "", "\xc3\xa4nn");
    check_user("user=%FFA", "", "", "\377a");
}

TEST(a_missing_or_doubled_value_is_nobodys)
{
    check_user("users=ann", "", "", NOBODY);
    check_user("user=+", "", "", NOBODY);
    check_user("user=decoy", FORM, "user=ann", NOBODY);
    check_user("user=ann%00x", "", "", NOBODY);
    check_user("user=decoy", "text/xml", "<user>ann</user>", NOBODY);
}

TEST(a_body_is_read_up_to_64_kib)
{
    const char *fits = arena_printf(&scratch, "%s&user=ann", repeated("x", FORM_BODY_MAX - 9));
    check_user("", FORM, fits, "ann");
    check_user("user=decoy", FORM, arena_printf(&scratch, "x%s", fits), NOBODY);
    check_user("user=decoy", FORM, arena_printf(&scratch, "%s%s", fits, fits), NOBODY);
}

TEST(a_broken_or_compressed_body_is_in_doubt)
{
    struct request *request = request_with(PARAMS("CONTENT_LENGTH=20"));
    request_give_body(request, "user=an", 7, true);
    assert_true(request_form(request)->in_doubt);
    check_app_gets(request, "user=an");
    assert_int_equal(request_read(request, (char[1]){}, 1), -1);

    request = request_with(PARAMS("HTTP_CONTENT_ENCODING=gzip"));
    request_give_body(request, "user=ann", 8, false);
    assert_true(request_form(request)->in_doubt);
}

TEST(json_gives_its_top_level_members)
{
    check_user("", JSON, " {\"a\": {\"user\": \"bob\"}, \"user\": \"\\u0041nn\"}", "ann");
    check_user("", "text/plain", "{\"\\u0075ser\": 7}", "7");
    check_user("", JSON, "{\"user\": \"decoy\", \"user\": \"ann\"}", NOBODY);
    check_user("user=decoy", JSON, "{\"user\": \"ann\"", NOBODY);
    check_user("user=decoy", JSON, "[{\"user\": \"ann\"}]", NOBODY);
    check_user("", FORM, "{\"user\": \"ann\", \"a\": \"&user=decoy&\"}", NOBODY);
}

static const char *part_with(const char *attributes)
{
    return arena_printf(&scratch,
                        "--XX\r\nContent-Disposition: form-data; %s\r\n\r\nAnn\r\n"
                        "--XX\r\nContent-Disposition: form-data; name=b\r\n\r\n\r\n--XX--\r\n",
                        attributes);
}

TEST(multipart_is_read_as_browsers_write_it)
{
    check_user("", MULTIPART, part_with("name=\"user\""), "ann");
    check_user("", "multipart/form-data; boundary=\"XX\"", part_with("name=user"), "ann");
    check_user("user=bob", MULTIPART, part_with("name=\"name\"; filename=\"my name\""), "bob");
}

TEST(multipart_that_apps_disagree_on_is_in_doubt)
{
    static const char *const attributes[] = {
        "name=a; name=user",
        "name=\"us\\er\"",
        "name='user'",
        "name=a; name*=utf-8''user",
        "name =user; filename=\"; name=a;\"",
        "name=a; name\t=user",
        "name=a\r\nContent-Transfer-Encoding: base64",
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        check_user("user=decoy", MULTIPART, part_with(attributes[i]), NOBODY);
    check_user("user=decoy", MULTIPART "; boundary=YY", part_with("name=a"), NOBODY);
    check_user("user=decoy", "multipart/form-data; boundary=\"\"", part_with("name=a"), NOBODY);
    check_user("user=decoy", MULTIPART "; boundary =YY", part_with("name=a"), NOBODY);
    check_user("user=decoy", MULTIPART, "--XX\r\nContent-Disposition: form-data; name=a", NOBODY);
}

TEST(a_cookie_is_found_by_its_whole_name)
{
    const struct request *request =
        request_with(PARAMS("HTTP_COOKIE=sid=1; x=id=2", "HTTP_COOKIE=y=3, id=4; id=5"));
    assert_string_equal(cookie_as_sent(request, "id"), "4");
    assert_null(cookie_as_sent(request, "s"));
}

static const char *sid_in(const char *header)
{
    const char *param = arena_printf(&scratch, "HTTP_COOKIE=%s", header);
    const char *value = cookie_as_read(request_with(PARAMS(param)), "s_id");
    return value != nullptr ? value : NOBODY;
}

TEST(a_cookie_is_counted_as_apps_read_it)
{
    assert_string_equal(sid_in("a=1; s_id=%72eal"), "real");
    assert_string_equal(sid_in("s.id=\"real\" ; %73_id=real"), "real");
    assert_string_equal(sid_in("s_id=a%20b"), sid_in("s_id=a+b"));
    assert_string_equal(sid_in("S_ID=other; s_id"), "");
    assert_string_equal(sid_in("s_id=decoy; s_id=real"), NOBODY);
    assert_string_equal(sid_in("s_id=\"\\162eal\""), NOBODY);
}

TEST(names_are_folded_as_php_folds_them)
{
    static const char *const cases[][2] = {
        {" A.b c", "a_b_c"}, {"a[b", "a_b"}, {"a[b]c", "a[b]"}, {"a[b][][c", "a[b][]"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(field_name(arena_string(&scratch, cases[i][0])), cases[i][1]);
    check_user("user[]=Ann", "", "", "ann");
    check_user("user=decoy&user%5Bx%5D=ann", "", "", NOBODY);
    check_user("user[x=decoy&user=ann", "", "", "ann");
}

TEST(each_way_to_split_a_query_is_read)
{
    check_user("user&ann", "", "", NOBODY);
    check_user("user=decoy&=user=ann", "", "", NOBODY);
    check_user("user=decoy;x", "", "", NOBODY);
    check_user("flag&user=ann&=&last", "", "", "ann");
    struct request *redirected =
        request_with(PARAMS("QUERY_STRING=", "REDIRECT_REDIRECT_QUERY_STRING=user=ann"));
    assert_string_equal(request_sole_value(redirected, "user"), "ann");
    struct request *twice = request_with(PARAMS("QUERY_STRING=user=ann", "QUERY_STRING=user=bob"));
    assert_null(request_sole_value(twice, "user"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_decoded_trimmed_and_folded),
        cmocka_unit_test(a_missing_or_doubled_value_is_nobodys),
        cmocka_unit_test(a_body_is_read_up_to_64_kib),
        cmocka_unit_test(a_broken_or_compressed_body_is_in_doubt),
        cmocka_unit_test(json_gives_its_top_level_members),
        cmocka_unit_test(multipart_is_read_as_browsers_write_it),
        cmocka_unit_test(multipart_that_apps_disagree_on_is_in_doubt),
        cmocka_unit_test(a_cookie_is_found_by_its_whole_name),
        cmocka_unit_test(a_cookie_is_counted_as_apps_read_it),
        cmocka_unit_test(names_are_folded_as_php_folds_them),
        cmocka_unit_test(each_way_to_split_a_query_is_read),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
