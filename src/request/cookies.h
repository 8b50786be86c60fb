/* The cookies that a request brings. */
#pragma once

#include "request/request.h"

/* The names of ours. A plan's has the plan's name after it. */
#define COOKIE_VISITOR "fcgilimit"
#define COOKIE_PASS    "fcgilimit-pass"
#define COOKIE_PLAN    "fcgilimit_"

/* A Cookie header's value without ours, and otherwise byte for byte. */
const char *cookies_without_ours(struct arena *arena, const char *header);
/* The first value as it was sent, or nullptr. */
const char *cookie_as_sent(const struct request *request, const char *name);
/* The value that an app will see: "" if there is none, and nullptr if apps would disagree. */
const char *cookie_as_read(const struct request *request, const char *name);
/* One spelling for all that some app reads as the same value. */
const char *cookie_decode(struct arena *arena, const char *value);
