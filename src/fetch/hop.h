/* One request: a URL as it was given, or where a redirect led. */
#pragma once

#include <stdio.h>

#include "util/alloc.h"

struct hop {
    const char *url;
    const char *shown;  /* the URL with no user or password, for messages */
    const char *origin; /* scheme://host:port */
    const char *method;
    struct strings headers;
    FILE *body; /* or nullptr */
};

/* Sets the URL. These two return nullptr, or what is wrong. */
const char *hop_aim(struct hop *hop, struct arena *arena, const char *url);
const char *hop_follow(struct hop *hop, struct arena *arena, int status, const char *location);
/* Whether sending it twice does no more than sending it once. */
bool hop_is_repeatable(const struct hop *hop);
