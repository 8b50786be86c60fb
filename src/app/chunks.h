/* Undoes "Transfer-Encoding: chunked", which only an nph script could send past a web server. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. */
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

/* Takes a body in pieces of any size. Leaves only their content in `bytes`, and returns its size.
 */
size_t chunks_decode(struct chunk_reader *reader, char *bytes, size_t size);
