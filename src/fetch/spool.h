/* Bodies wait in files with no name, so they take no memory and nothing is left of a failure. */
#pragma once

#include <stdio.h>

#include "util/alloc.h"

/* Copies the rest of `from`, but for any characters in `dropped`. False sets errno, as below. */
bool stream_copy(FILE *from, FILE *to, const char *dropped);

/* Where one URL's body goes. */
struct output {
    FILE *spool;
    const char *path; /* nullptr for standard output */
    bool is_replaced; /* it is a file, and no device or pipe */
};

/* Finds out early whether `path` can be written. The caller closes the spool. */
bool output_open(struct output *output, struct arena *arena, const char *path);
bool output_deliver(const struct output *output, struct arena *arena);
