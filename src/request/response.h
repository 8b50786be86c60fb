/* What an app answered, and the tests of it that `refund` and `grant` are made of. */
#pragma once

#include "util/alloc.h"

enum { RESPONSE_BODY_SEEN = 16 * 1024 };

struct header {
    const char *name;
    const char *value;
};

struct response {
    int status;
    const char *reason;
    bool status_given; /* by the app, rather than implied */
    bool is_chunked;   /* by an nph script */
    LIST_OF(struct header) headers;
    const char *body; /* its first RESPONSE_BODY_SEEN bytes, if a test needs them */
    size_t body_size;
};

struct response_test {
    enum { TEST_STATUS, TEST_HEADER, TEST_BODY } kind;
    int lowest_status;
    int highest_status;
    const char *header;
    const char *text; /* the header's glob, or the body's text */
};

NAMED_LIST(response_tests, struct response_test);

/* The header's first value, or nullptr. */
const char *response_header(const struct response *response, const char *name);
void response_remove_header(struct response *response, const char *name);

/* Adds statuses such as "302, 2xx", then at most one header: or body: test. nullptr, or the fault.
 */
const char *response_tests_parse(struct arena *arena, const char *text,
                                 struct response_tests *tests);
bool response_tests_need_body(const struct response_tests *tests);
bool response_passes_any(const struct response *response, const struct response_tests *tests);
