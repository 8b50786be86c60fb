/* What the fuzz targets share. Each one aborts when a promise of the code under test is broken. */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Cuts the first line off the input, and returns a copy of it. */
static inline char *take_line(struct arena *arena, const uint8_t **data, size_t *size)
{
    const uint8_t *end = memchr(*data, '\n', *size);
    const size_t length = end != nullptr ? (size_t)(end - *data) : *size;
    char *line = arena_copy(arena, (const char *)*data, length);
    *data += length + (end != nullptr);
    *size -= length + (end != nullptr);
    return line;
}

/* The same, as the value of a CGI param. */
static inline const char *take_param(struct arena *arena, const char *name, const uint8_t **data,
                                     size_t *size)
{
    return arena_printf(arena, "%s=%s", name, take_line(arena, data, size));
}
