/* Lines: a pattern, and a request's method, host, target and user agent. */
#include "request/pattern.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"REQUEST_METHOD", "HTTP_HOST", "REQUEST_URI",
                                        "HTTP_USER_AGENT"};
    struct arena arena = {};
    struct pattern pattern;
    if (pattern_parse(&arena, take_line(&arena, &data, &size), &pattern) == nullptr) {
        const char *params[COUNT_OF(names) + 1] = {};
        for (size_t i = 0; i < COUNT_OF(names); i++)
            params[i] = take_param(&arena, names[i], &data, &size);
        struct request request;
        request_init(&request, &arena, params, true);
        const bool surely = pattern_matches(&pattern, &request, request.paths[0], DOUBT_FAILS);
        const bool perhaps = pattern_matches(&pattern, &request, request.paths[0], DOUBT_MATCHES);
        assert(perhaps || !surely);
    }
    arena_free(&arena);
    return 0;
}
