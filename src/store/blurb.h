/* A short string in shared memory. Nobody locks it; a reader can tell if it read a torn one. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { BLURB_SIZE = 184 };

struct blurb {
    _Atomic uint64_t check;
    _Atomic uint64_t words[BLURB_SIZE / 8];
};

/* Keeps as much of `text` as fits. */
void blurb_set(struct blurb *blurb, const char *text);
/* False, and an empty string, if it was never set or is being set. */
bool blurb_get(const struct blurb *blurb, char text[BLURB_SIZE]);
