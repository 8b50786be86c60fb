/* [METHOD[,METHOD]] [[host]/path[?field[&field]]] [header:NAME=GLOB] [env:NAME=GLOB] */
#pragma once

#include "request/request.h"

/* A test of a field or a param. */
struct value_test {
    const char *name;
    const char *glob; /* nullptr for any value */
    bool absent;
};

NAMED_LIST(value_tests, struct value_test);

/* Each part that is set must hold. */
struct pattern {
    const char *text;
    struct strings methods;
    const char *host;
    const char *path;
    uint64_t segments; /* of the path: see path_segments */
    struct value_tests params;
    struct value_tests fields;
};

struct patterns {
    struct pattern *items;
    size_t count;
    uint64_t shared_segments;
};

/* Doubt counts against the client, so it depends on what a match would do for them. */
enum doubt {
    DOUBT_MATCHES, /* any value of a repeated field will do; an unread body passes */
    DOUBT_FAILS,   /* every value must match; an unread body fails */
};

/* These return nullptr, or what is wrong. */
const char *pattern_parse(struct arena *arena, const char *text, struct pattern *pattern);
const char *patterns_add(struct arena *arena, const char *text, struct patterns *patterns);
/* `path` is one of the request's paths. */
bool pattern_matches(const struct pattern *pattern, struct request *request, const char *path,
                     enum doubt doubt);
bool patterns_match(const struct patterns *patterns, struct request *request, const char *path,
                    enum doubt doubt);

/* A quick look by which many limits cost little more than one. False if there are no patterns. */
static inline bool patterns_cannot_match(const struct patterns *patterns,
                                         const struct request *request)
{
    const uint64_t absent = ~request->segments;
    if ((patterns->shared_segments & absent) != 0)
        return true;
    for (size_t i = 0; i < patterns->count; i++) {
        if ((patterns->items[i].segments & absent) == 0)
            return false;
    }
    return patterns->count > 0;
}
