/* The variables that an app is given. */
#pragma once

#include "app/app.h"

struct environment {
    char **items; /* "NAME=value" */
    size_t count;
};

/* The request's params, each name once and none that is unsafe, then the app's `env`. */
struct environment environment_for(const struct app_call *call);
void environment_set(struct arena *arena, struct environment *environment, const char *name,
                     const char *value);
/* NULL if it is missing. */
const char *environment_get(const struct environment *environment, const char *name);
