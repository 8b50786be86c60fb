/* The cookies that a request brings. */
#pragma once

#include "request/request.h"

/* The first value as it was sent, or nullptr. */
const char *cookie_as_sent(const struct request *request, const char *name);
/* The value that an app will see: "" if there is none, and nullptr if apps would disagree. */
const char *cookie_as_read(const struct request *request, const char *name);
/* One spelling for all that some app reads as the same value. */
const char *cookie_decode(struct arena *arena, const char *value);
