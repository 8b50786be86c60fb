/*
 * The head of a CGI response (RFC 3875, section 6), or of an nph script's HTTP response. What any
 * of the web servers would accept is accepted, and only well-formed headers come out.
 */
#pragma once

#include "request/response.h"

enum { HEAD_SIZE_MAX = 64 * 1024 };

/* The size of the head with its blank line, or 0 if that has not come. Looks from `from` on. */
size_t head_size(const char *bytes, size_t size, size_t from);
/* Whether the first line has come, and is neither blank nor any part of a head. */
bool head_is_missing(const char *bytes, size_t size);
/* Returns NULL, or what is wrong. */
const char *head_parse(struct arena *arena, const char *bytes, size_t size,
                       struct response *response);
