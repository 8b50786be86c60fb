/* A line of an access log. */
#include "replay/access_log.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {};
    struct access access;
    if (access_parse(take_line(&arena, &data, &size), &access) == nullptr) {
        assert(access.time > 0 && access.status >= 0 && access.bytes >= 0);
        assert(*access.client != '\0' && *access.method != '\0' && *access.target != '\0');
        const char *optional[] = {access.host, access.user, access.referer, access.agent,
                                  access.forwarded};
        for (size_t i = 0; i < COUNT_OF(optional); i++)
            assert(optional[i] == nullptr || strlen(optional[i]) > 0);
    }
    arena_free(&arena);
    return 0;
}
