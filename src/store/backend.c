#include "store/backend.h"

#include <stdio.h>

bool backend_fail(struct backend *backend, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(backend->problem, sizeof backend->problem, format, arguments);
    va_end(arguments);
    return false;
}

struct moment backend_moment(const struct backend *backend)
{
    return (struct moment){.now = clock_boot() + backend->clock_offset, .wall = clock_wall()};
}
