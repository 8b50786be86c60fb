#include "request/response.h"

#include <stdlib.h>
#include <string.h>

#include "request/glob.h"
#include "request/request.h"
#include "util/text.h"

const char *response_header(const struct response *response, const char *name)
{
    for (size_t i = 0; i < response->headers.count; i++) {
        if (string_is(response->headers.items[i].name, name))
            return response->headers.items[i].value;
    }
    return nullptr;
}

void response_remove_header(struct response *response, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < response->headers.count; i++) {
        if (!string_is(response->headers.items[i].name, name))
            response->headers.items[kept++] = response->headers.items[i];
    }
    response->headers.count = kept;
}

static bool parse_status(const char *word, size_t size, struct response_test *test)
{
    const bool class = size == 3 && string_after(word + 1, "xx") != nullptr;
    if (size != 3 || word[0] < '1' || word[0] > '5' || (!class && strspn(word, "0123456789") != 3))
        return false;
    test->lowest_status = class ? (word[0] - '0') * 100 : (int)strtol(word, nullptr, 10);
    test->highest_status = test->lowest_status + (class ? 99 : 0);
    return true;
}

static bool parse_text_test(char *text, struct response_test *test)
{
    char *argument = strchr(text, ':') + 1;
    if (string_after(text, "body:") != nullptr) {
        *test = (struct response_test){.kind = TEST_BODY, .text = unquoted(argument)};
        return *test->text != '\0';
    }
    *test = (struct response_test){.kind = TEST_HEADER, .text = "*"};
    test->header = string_trim(strsep(&argument, "="));
    if (argument != nullptr)
        test->text = unquoted(argument);
    return *test->header != '\0' && strpbrk(test->header, ": ") == nullptr;
}

const char *response_tests_parse(struct arena *arena, const char *text,
                                 struct response_tests *tests)
{
    static const char expected[] =
        "expected a status such as 302 or 2xx, header:NAME=VALUE or body:TEXT";
    while (*(text += strspn(text, ", \t")) != '\0') {
        struct response_test *test = ARENA_APPEND(arena, tests);
        if (string_after(text, "header:") != nullptr || string_after(text, "body:") != nullptr)
            return parse_text_test(arena_string(arena, text), test) ? nullptr : expected;
        const size_t size = strcspn(text, ", \t");
        if (!parse_status(text, size, test))
            return expected;
        text += size;
    }
    return nullptr;
}

bool response_tests_need_body(const struct response_tests *tests)
{
    for (size_t i = 0; i < tests->count; i++) {
        if (tests->items[i].kind == TEST_BODY)
            return true;
    }
    return false;
}

static bool passes(const struct response *response, const struct response_test *test)
{
    if (test->kind == TEST_STATUS)
        return response->status >= test->lowest_status && response->status <= test->highest_status;
    if (test->kind == TEST_BODY)
        return response->body_size > 0 && memmem(response->body, response->body_size, test->text,
                                                 strlen(test->text)) != nullptr;
    for (size_t i = 0; i < response->headers.count; i++) {
        const struct header *header = &response->headers.items[i];
        if (string_is(header->name, test->header) && glob_matches(test->text, header->value))
            return true;
    }
    return false;
}

bool response_passes_any(const struct response *response, const struct response_tests *tests)
{
    for (size_t i = 0; i < tests->count; i++) {
        if (passes(response, &tests->items[i]))
            return true;
    }
    return false;
}
