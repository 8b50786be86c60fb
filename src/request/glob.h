/* Wildcards, ignoring case. The time is at most the pattern's length times the text's. */
#pragma once

#include <stdint.h>

enum { GLOB_MAX = 4096 };

/* `*` is any text. */
bool glob_matches(const char *glob, const char *text);
/* Whether `path`, or a folder that it is in, matches. `*` stops at a slash and `**` does not. */
bool glob_covers(const char *glob, const char *path);
/*
 * A Bloom filter of the segments that have no star. A glob can only cover a path that has all of
 * its bits, which takes a few instructions to see where glob_covers takes a hundred.
 */
uint64_t path_segments(const char *path);
