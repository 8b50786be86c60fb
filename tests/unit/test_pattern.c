/* Globs, a request's paths, and patterns. */
#include "request/glob.h"
#include "support.h"

/* Backtracking is the plain way to say what a glob means. */
static bool naive(const char *glob, const char *text, bool is_path)
{
    if (*glob == '\0')
        return *text == '\0' || (is_path && *text == '/');
    if (is_path && strncmp(glob, "/**", 3) == 0 && (glob[3] == '/' || glob[3] == '\0') &&
        naive(glob + 3, text, true))
        return true;
    if (*glob != '*')
        return ascii_lower(*glob) == ascii_lower(*text) && naive(glob + 1, text + 1, is_path);
    const bool takes = *text != '\0' && (*text != '/' || !is_path || glob[1] == '*');
    return naive(glob + 1, text, is_path) || (takes && naive(glob, text + 1, is_path));
}

TEST(globs_agree_with_backtracking)
{
    random_seed(1);
    for (int i = 0; i < 50000; i++) {
        const char *glob = arena_printf(&scratch, "/%s", random_text("aB/**", 7));
        const char *text = arena_printf(&scratch, "/%s", random_text("aAb//", 8));
        if (glob_matches(glob + 1, text + 1) != naive(glob + 1, text + 1, false) ||
            glob_covers(glob, text) != (glob[1] == '\0' || naive(glob, text, true)))
            fail_msg("%s against %s", glob, text);
    }
}

TEST(the_quick_look_never_rules_out_a_match)
{
    random_seed(2);
    int matched = 0;
    int missed = 0;
    int ruled_out = 0;
    for (int i = 0; i < 20000; i++) {
        struct patterns patterns = {};
        for (int64_t count = random_between(1, 3); count > 0; count--) {
            const char *glob = arena_printf(&scratch, "/%s", random_text("aaBBc///*", 6));
            assert_null(patterns_add(&scratch, glob, &patterns));
        }
        struct request *request = request_with(
            PARAMS(arena_printf(&scratch, "REQUEST_URI=/%s", random_text("aAbc//*", 8)),
                   arena_printf(&scratch, "SCRIPT_NAME=/%s", random_text("aAbc//", 4))));
        bool matches = false;
        for (size_t j = 0; j < request->path_count; j++)
            matches |= patterns_match(&patterns, request, request->paths[j], DOUBT_MATCHES);
        assert_false(matches && patterns_cannot_match(&patterns, request));
        matched += matches;
        missed += !matches;
        ruled_out += patterns_cannot_match(&patterns, request);
    }
    assert_true(matched > 1000 && ruled_out > missed / 2);
}

TEST(many_stars_do_not_take_exponential_time)
{
    const char *glob = arena_printf(&scratch, "/%sb", repeated("*a", 100));
    const char *text = arena_printf(&scratch, "/%s", repeated("a", 10000));
    assert_false(glob_matches(glob, text));
    assert_false(glob_covers(glob, text));
}

static struct request *get(const char *target)
{
    return request_with(PARAMS(arena_printf(&scratch, "REQUEST_URI=%s", target)));
}

TEST(a_respelled_path_is_the_same_path)
{
    static const char *const targets[] = {"/a//login",         "/a/./login",  "/a/%6cogin?x",
                                          "/b/%2e%2e/a/login", "/a%2flogin/", "http://h/a/login#x"};
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        assert_string_equal(get(targets[i])->paths[0], "/a/login");
    assert_string_equal(get("/%2561+%zz%")->paths[0], "/%61+%zz%");
}

TEST(a_rewritten_request_has_both_paths)
{
    const struct request *request = request_with(
        PARAMS("REQUEST_URI=/wiki/A?x=1", "SCRIPT_NAME=/w.cgi", "PATH_INFO=/A", "QUERY_STRING=y"));
    assert_int_equal(request->path_count, 2);
    assert_string_equal(request->paths[0], "/wiki/A");
    assert_string_equal(request->paths[1], "/w.cgi/A");
    assert_string_equal(request->query, "y");
}

static const char *outcome(const char *text, struct request *request)
{
    struct pattern pattern;
    assert_null(pattern_parse(&scratch, text, &pattern));
    if (pattern_matches(&pattern, request, request->paths[0], DOUBT_FAILS))
        return "yes";
    return pattern_matches(&pattern, request, request->paths[0], DOUBT_MATCHES) ? "doubt" : "no";
}

TEST(paths_and_fields_match)
{
    static const char *const cases[][3] = {
        {"/login", "/LOGIN/x", "yes"},
        {"/login", "/loginx", "no"},
        {"/login/", "/login", "yes"},
        {"/", "/anything", "yes"},
        {"/a/*/c", "/a/b/b/c", "no"},
        {"/cgit/**/snapshot", "/cgit/a/b/snapshot/x.tar", "yes"},
        {"/cgit/**/snapshot", "/cgit/snapshot", "yes"},
        {"/g?a=blame*", "/g?p=x;%61=Blame_x", "yes"},
        {"/g?a=blame*", "/g?aa=blame", "no"},
        {"?a&!b", "/g?a", "yes"},
        {"?a&!b", "/g?a&b=", "no"},
        {"/w?title=Login", "/w?title=Login&title=Costly", "doubt"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(outcome(cases[i][0], get(cases[i][1])), cases[i][2]);
}

TEST(every_part_must_hold)
{
    static const char *const cases[][2] = {
        {"get", "yes"},
        {"POST,PUT /a", "no"},
        {"*.example.org/a", "yes"},
        {"example.org/a", "no"},
        {"header:User-Agent=\"*bad bot*\"", "yes"},
        {"/b header:User-Agent", "no"},
        {"header:Referer=", "yes"},
        {"env:HTTPS=on", "no"},
    };
    struct request *request =
        request_with(PARAMS("REQUEST_METHOD=HEAD", "REQUEST_URI=/a",
                            "HTTP_HOST=WWW.example.org.:8080", "HTTP_USER_AGENT=A Bad Bot/1"));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(outcome(cases[i][0], request), cases[i][1]);
}

static struct request *post(const char *body)
{
    struct request *request = request_with(PARAMS("REQUEST_METHOD=POST", "REQUEST_URI=/g"));
    request_give_body(request, body, strlen(body), false);
    return request;
}

TEST(a_body_is_read_only_if_it_matters)
{
    struct request *request = post("a=snapshot");
    assert_string_equal(outcome("/other?a=snapshot", request), "no");
    assert_int_equal(request->body.ahead_size, 0);
    assert_string_equal(outcome("/g?a=snapshot", request), "yes");
    assert_string_equal(outcome("/g?a=snapshot", post(repeated("x=1&", 20000))), "doubt");
    assert_string_equal(outcome("/g?!a", post(repeated("x=1&", 20000))), "doubt");
}

TEST(mistaken_patterns_are_refused)
{
    static const char *const bad[] = {"",    "login", "api/v1", "^/a$",    "/a/.*",
                                      "/a?", "/a /b", "?!a=b",  "header:", "header:A=b c"};
    struct pattern pattern;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_non_null(pattern_parse(&scratch, bad[i], &pattern));
    assert_non_null(pattern_parse(&scratch, repeated("/*", GLOB_MAX), &pattern));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_agree_with_backtracking),
        cmocka_unit_test(the_quick_look_never_rules_out_a_match),
        cmocka_unit_test(many_stars_do_not_take_exponential_time),
        cmocka_unit_test(a_respelled_path_is_the_same_path),
        cmocka_unit_test(a_rewritten_request_has_both_paths),
        cmocka_unit_test(paths_and_fields_match),
        cmocka_unit_test(every_part_must_hold),
        cmocka_unit_test(a_body_is_read_only_if_it_matters),
        cmocka_unit_test(mistaken_patterns_are_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
