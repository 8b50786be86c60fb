/* The variables and arguments that an app is given: those that the bare server would give it. */
#pragma once

#include "app/app.h"

/* Strings up to a NULL, which `count` leaves out. */
struct string_vector {
    char **items;
    size_t count;
};

/* "NAME=value": the request's params but for those that are unsafe, then the app's `env`. */
struct string_vector environment_for(const struct app_call *call);
/* For a CGI program. The first is the file to run. */
struct string_vector arguments_for(const struct app_call *call);
