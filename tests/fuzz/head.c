/* An app's output. Nothing that is taken from its head can start a line of its own. */
#include "app/output.h"
#include "fuzz.h"

static void check_response(const struct response *response)
{
    assert(response->status >= 100 && response->status <= 999);
    assert(strpbrk(response->reason, "\r\n") == nullptr);
    for (size_t i = 0; i < response->headers.count; i++) {
        const struct header *header = &response->headers.items[i];
        assert(*header->name != '\0' && strpbrk(header->name, ": \t\r\n") == nullptr);
        assert(strpbrk(header->value, "\r\n") == nullptr && !string_is(header->name, "Status"));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    const size_t head = head_size(bytes, size, 0);
    size_t by_byte = 0;
    for (size_t seen = 0; seen < size && by_byte == 0; seen++)
        by_byte = head_size(bytes, seen + 1, seen);
    assert(by_byte == head && head <= size);

    struct arena arena = {};
    struct response response;
    if (head > 0 && head_parse(&arena, bytes, head, &response) == nullptr)
        check_response(&response);
    arena_free(&arena);
    return 0;
}
