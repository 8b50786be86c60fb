/*
 * Parses an app's output: a CGI response (RFC 3875, section 6), or an nph script's HTTP response.
 * What any of the web servers would accept is accepted, and only well-formed headers come out.
 */
#pragma once

#include <stdint.h>

#include "request/response.h"

enum { HEAD_SIZE_MAX = 64 * 1024 };

/* The size of the head with its blank line, or 0 if that has not come. Looks from `from` on. */
size_t head_size(const char *bytes, size_t size, size_t from);
/* Whether the first line has come, and is neither blank nor any part of a head. */
bool head_is_missing(const char *bytes, size_t size);
/* Returns nullptr, or what is wrong. */
const char *head_parse(struct arena *arena, const char *bytes, size_t size,
                       struct response *response);

/* Undoes the "Transfer-Encoding: chunked" of an nph script. Starts zeroed. */
struct chunk_reader {
    enum {
        CHUNK_START,
        CHUNK_SIZE,
        CHUNK_EXTENSION,
        CHUNK_DATA,
        CHUNKS_ENDED,
        CHUNKS_BROKEN
    } state;
    uint64_t left;
};

/* Takes a body in any pieces. Leaves only their content in `bytes`, and returns its size. */
size_t chunks_decode(struct chunk_reader *reader, char *bytes, size_t size);
