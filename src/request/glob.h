/* Wildcards, ignoring case. The time is at most the pattern's length times the text's. */
#pragma once

#include <stdbool.h>

enum { GLOB_MAX = 4096 };

/* `*` is any text. */
bool glob_matches(const char *glob, const char *text);
/* Whether `path`, or a folder that it is in, matches. `*` stops at a slash and `**` does not. */
bool glob_covers(const char *glob, const char *path);
