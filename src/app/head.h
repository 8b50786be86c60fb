/* The head of a CGI response (RFC 3875, section 6), or of an nph script's HTTP response. */
#pragma once

#include "request/response.h"

enum { HEAD_SIZE_MAX = 64 * 1024 };

/* The size of the head with its blank line, or 0 if that has not come. Looks from `from` on. */
size_t head_size(const char *bytes, size_t size, size_t from);
/* Returns NULL, or what is wrong. */
const char *head_parse(struct arena *arena, const char *bytes, size_t size,
                       struct response *response);
const char *status_reason(int status);
