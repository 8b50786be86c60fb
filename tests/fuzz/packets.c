/* A FastCGI app's reply. It reads the same in whatever pieces it arrives. */
#include "app/packets.h"
#include "fuzz.h"
#include "util/number.h"

/* Adds each byte of content after its type, and "broken" if the reader says so. */
static void read_all(char *bytes, size_t size, size_t piece_size, struct text *seen)
{
    struct packet_reader reader = {};
    for (size_t at = 0; at < size; at += piece_size) {
        struct piece input = {bytes + at, min_size(piece_size, size - at)};
        struct piece content;
        enum reader_step step;
        while ((step = packet_reader_next(&reader, &input, &content)) == READER_CONTENT) {
            for (size_t i = 0; i < content.size; i++)
                text_add(seen, (char[]){(char)reader.head.type, content.bytes[i]}, 2);
        }
        if (step == READER_BROKEN) {
            text_put(seen, "broken");
            return;
        }
        assert(input.size == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {};
    char *bytes = memcpy(arena_alloc(&arena, size), data, size);
    struct text whole = {};
    struct text split = {};
    read_all(bytes, size, size, &whole);
    read_all(bytes, size, size % 11 + 1, &split);
    assert(whole.size == split.size);
    assert(memcmp(text_string(&whole), text_string(&split), whole.size) == 0);
    text_free(&whole);
    text_free(&split);
    arena_free(&arena);
    return 0;
}
