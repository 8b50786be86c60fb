/* Sends one request, once. */
#pragma once

#include <curl/curl.h>

#include "fetch/hop.h"
#include "fetch/outcome.h"

struct attempt {
    struct outcome outcome; /* but for the headers' advice */
    const char *location;   /* where it redirects to, or NULL; lasts until the next attempt */
    int spool_error;        /* an errno, or 0 */
    char summary[CURL_ERROR_SIZE];
};

/* The answer's body replaces whatever is in `spool`. */
void attempt_run(struct attempt *attempt, CURL *curl, const struct hop *hop, int64_t timeout,
                 FILE *spool);
