/* Lines: a request's target, script name, path info, host and cookies. */
#include "fuzz.h"
#include "request/cookies.h"
#include "request/request.h"

static void check_path(struct arena *arena, const char *path)
{
    const char *closed = arena_printf(arena, "%s/", path);
    assert(path[0] == '/');
    assert(strstr(closed, "//") == nullptr || strcmp(path, "/") == 0);
    assert(strstr(closed, "/./") == nullptr && strstr(closed, "/../") == nullptr);
}

static void check_escaping(const char *string)
{
    struct text text = {};
    text_html(&text, string);
    text_printable(&text, string, "<>\"");
    assert(strpbrk(text_string(&text), "<>\"\r\n\033") == nullptr);
    text_clear(&text);
    text_json(&text, string);
    assert(strpbrk(text_string(&text), "\"\r\n\033") == nullptr);
    text_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"REQUEST_URI", "SCRIPT_NAME", "PATH_INFO", "HTTP_HOST",
                                        "HTTP_COOKIE"};
    struct arena arena = {};
    const char *params[COUNT_OF(names) + 1] = {};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        params[i] = take_param(&arena, names[i], &data, &size);
    struct request request;
    request_init(&request, &arena, params, false);
    assert(request.path_count == 1 || request.path_count == 2);
    for (size_t i = 0; i < request.path_count; i++)
        check_path(&arena, request.paths[i]);
    check_escaping(request.paths[0]);
    assert(request_host(&request) != nullptr);
    const char *cookie = cookie_as_sent(&request, "id");
    assert(cookie == nullptr || strchr(cookie, ';') == nullptr);
    assert(cookie == nullptr || cookie_as_read(&request, "id") == nullptr ||
           strcmp(cookie_as_read(&request, "id"), cookie_decode(&arena, cookie)) == 0);
    arena_free(&arena);
    return 0;
}
