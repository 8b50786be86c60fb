#include "app/chunks.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void take_framing(struct chunk_reader *reader, char c)
{
    if (reader->state != CHUNK_EXTENSION && isxdigit((unsigned char)c)) {
        reader->state = reader->left >> 56 == 0 ? CHUNK_SIZE : CHUNKS_BROKEN;
        reader->left = reader->left << 4 | strtoul((char[]){c, '\0'}, NULL, 16);
    } else if (reader->state == CHUNK_START) { /* the line end after the last chunk's data */
        reader->state = c == '\r' || c == '\n' ? CHUNK_START : CHUNKS_BROKEN;
    } else if (c != '\n') {
        reader->state = CHUNK_EXTENSION;
    } else {
        reader->state = reader->left > 0 ? CHUNK_DATA : CHUNKS_ENDED;
    }
}

size_t chunks_decode(struct chunk_reader *reader, char *bytes, size_t size)
{
    size_t content = 0;
    for (size_t at = 0; at < size && reader->state < CHUNKS_ENDED;) {
        if (reader->state != CHUNK_DATA) {
            take_framing(reader, bytes[at++]);
            continue;
        }
        const size_t part = reader->left < size - at ? (size_t)reader->left : size - at;
        memmove(bytes + content, bytes + at, part);
        content += part;
        at += part;
        reader->left -= part;
        if (reader->left == 0)
            reader->state = CHUNK_START;
    }
    return content;
}
