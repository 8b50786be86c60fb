/* The command line. */
#pragma once

#include "fetch/hop.h"
#include "rate/rate.h"

struct options {
    struct arena arena;
    struct hop request; /* what they all share */
    LIST_OF(struct hop) requests;
    struct strings outputs; /* nullptr is standard output */
    struct rate rate;
    int64_t retries;
    int64_t backoff;
    int64_t max_backoff;
    int64_t timeout;
    int64_t max_wait;
    bool verbose;
};

/* Returns a status from sysexits.h. After --help or --version that is EX_OK, with no requests. */
int options_read(struct options *options, int argc, char **argv);
void options_free(struct options *options);
