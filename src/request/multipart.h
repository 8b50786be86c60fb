/* Fields from a multipart/form-data body. */
#pragma once

#include "request/field.h"

/* False if it is not written as browsers write it: apps disagree on what such a body says. */
bool multipart_read(struct arena *arena, const char *content_type, const char *body, size_t size,
                    struct fields *fields);
