/* [METHOD[,METHOD]] [[host]/path[?field[&field]]] [header:NAME=GLOB] [env:NAME=GLOB] */
#pragma once

#include "request/request.h"

/* A test of a field or a param. */
struct value_test {
    const char *name;
    const char *glob; /* NULL for any value */
    bool absent;
};

struct value_tests {
    struct value_test *items;
    size_t count;
};

/* Each part that is set must hold. */
struct pattern {
    const char *text;
    struct strings methods;
    const char *host;
    const char *path;
    struct value_tests params;
    struct value_tests fields;
};

struct patterns {
    struct pattern *items;
    size_t count;
};

/* Doubt counts against the client, so it depends on what a match would do for them. */
enum doubt {
    DOUBT_MATCHES, /* any value of a repeated field will do; an unread body passes */
    DOUBT_FAILS,   /* every value must match; an unread body fails */
};

/* Returns NULL, or what is wrong. */
const char *pattern_parse(struct arena *arena, const char *text, struct pattern *pattern);
/* `path` is one of the request's paths. */
bool pattern_matches(const struct pattern *pattern, struct request *request, const char *path,
                     enum doubt doubt);
bool patterns_match(const struct patterns *patterns, struct request *request, const char *path,
                    enum doubt doubt);
