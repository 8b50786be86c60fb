/* The start of a FastCGI request. What is called whole, libfcgi accepts without waiting. */
#include <fcgiapp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz.h"
#include "worker/peek.h"

/* The socket does not block, so to wait for more is to fail. */
static void check_accepted(const uint8_t *data, size_t size, bool has_no_body)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0 ||
        write(ends[0], data, size) != (ssize_t)size)
        abort();
    FCGX_Request request;
    FCGX_Init();
    FCGX_InitRequest(&request, -1, 0);
    request.ipcFd = ends[1];
    request.keepConnection = 1;
    if (FCGX_Accept_r(&request) < 0)
        abort();
    if (has_no_body && (FCGX_GetChar(request.in) != EOF || FCGX_GetError(request.in) != 0))
        abort();
    FCGX_Free(&request, 0);
    close(ends[0]);
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {};
    struct peek_reply reply = {};
    const enum peeked found =
        peek_at_bytes(memcpy(arena_alloc(&arena, size), data, size), size, &reply);
    assert(reply.size <= size && (found == PEEKED_NO_REQUEST) == (reply.size > 0));
    text_free(&reply.answer);
    if (found == PEEKED_WHOLE || found == PEEKED_WHOLE_NO_BODY)
        check_accepted(data, size, found == PEEKED_WHOLE_NO_BODY);
    arena_free(&arena);
    return 0;
}
