/* A short string in shared memory. Nobody locks it; a reader can tell if it read a torn one. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { SHARED_STRING_SIZE = 184 };

struct shared_string {
    _Atomic uint64_t check;
    _Atomic uint64_t words[SHARED_STRING_SIZE / 8];
};

/* Keeps as much of `text` as fits. */
void shared_string_set(struct shared_string *string, const char *text);
/* False, and an empty string, if it was never set or is being set. */
bool shared_string_get(const struct shared_string *string, char text[SHARED_STRING_SIZE]);
