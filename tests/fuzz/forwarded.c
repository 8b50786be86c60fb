/* A forwarding header. Whatever a client puts before the proxy's own entry changes nothing. */
#include "fuzz.h"
#include "request/origin.h"

static struct origin origin_of(struct arena *arena, const char *param, const char *header,
                               const char *appended)
{
    struct network trusted;
    network_parse("10.0.0.0/8", &trusted);
    const char *params[] = {"REMOTE_ADDR=10.0.0.1",
                            arena_printf(arena, "%s=%s%s", param, header, appended), nullptr};
    struct request request;
    request_init(&request, arena, params, false);
    const struct origin origin = origin_find(&request, &(struct proxies){{&trusted, 1}, param});
    assert(origin.known ? origin.candidates.count == 1 : origin.candidates.count >= 1);
    return origin;
}

static void check_header(struct arena *arena, const char *param, const char *header,
                         const char *entry)
{
    struct address client;
    address_parse("192.0.2.9", &client);
    origin_of(arena, param, header, "");
    const struct origin origin = origin_of(arena, param, header, entry);
    assert(origin.known && memcmp(origin.candidates.items, &client, sizeof client) == 0);
}

static void check_network(const char *text)
{
    struct network network;
    struct network again;
    char formatted[NETWORK_TEXT_SIZE];
    if (!network_parse(text, &network))
        return;
    network_format(&network, formatted);
    const bool parsed = network_parse(formatted, &again);
    assert(parsed && again.bits == network.bits && network_contains(&again, &network.first));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {};
    const char *header = take_line(&arena, &data, &size);
    check_header(&arena, "HTTP_X_FORWARDED_FOR", header, ", 192.0.2.9");
    check_header(&arena, "HTTP_FORWARDED", header, ", for=192.0.2.9");
    if (strpbrk(header, "\"\\") == nullptr) { /* a proxy may quote the client's Host in its entry */
        check_header(&arena, "HTTP_FORWARDED",
                     arena_printf(&arena, "host=\"%s\";for=192.0.2.9;by=\"%s", header, header),
                     "\"");
    }
    check_network(header);
    arena_free(&arena);
    return 0;
}
