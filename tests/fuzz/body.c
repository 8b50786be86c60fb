/* A content type, a query, and then a body: a form, multipart or JSON. The app gets all of it. */
#include "fuzz.h"
#include "request/form.h"
#include "util/number.h"

enum { PIECE_SIZE = 61 };

struct source {
    const uint8_t *data;
    size_t size;
};

static ssize_t read_piece(void *context, char *buffer, size_t size)
{
    struct source *source = context;
    size = min_size(min_size(size, PIECE_SIZE), source->size);
    memcpy(buffer, source->data, size);
    *source = (struct source){source->data + size, source->size - size};
    return (ssize_t)size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {};
    const char *params[5] = {"REQUEST_METHOD=POST"};
    params[1] = take_param(&arena, "CONTENT_TYPE", &data, &size);
    params[2] = take_param(&arena, "QUERY_STRING", &data, &size);
    if (size % 16 != 0) /* else it comes in chunks */
        params[3] = arena_printf(&arena, "CONTENT_LENGTH=%zu", size);
    struct request request;
    request_init(&request, &arena, params, false);
    struct source source = {data, size};
    request.body.source = (struct body_source){read_piece, &source};

    const char *user = request_sole_value(&request, "user");
    assert(user == nullptr || (*user != '\0' && !request_form(&request)->in_doubt));
    char buffer[100];
    size_t done = 0;
    for (ssize_t got; (got = request_read(&request, buffer, sizeof buffer)) > 0; done += got)
        assert(done + got <= size && memcmp(buffer, data + done, got) == 0);
    assert(done == size);
    arena_free(&arena);
    return 0;
}
