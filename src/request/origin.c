#include "request/origin.h"

#include <string.h>

#include "util/text.h"

/* For each header line. The proxy's own entry is on the right, so padding cannot hide it. */
enum { CANDIDATES_PER_LINE = 4 };

/* The address in one element of RFC 7239's Forwarded, such as for="[::1]:80";proto=http. */
static const char *forwarded_for(char *element)
{
    for (char *pair; (pair = strsep(&element, ";")) != NULL;) {
        pair = string_trim(pair);
        if (string_after(pair, "for=") == NULL)
            continue;
        char *value = pair + strlen("for=");
        value += *value == '"';
        *strchrnul(value, '"') = '\0';
        return value;
    }
    return "";
}

/* Walks from the right to the first entry that is not trusted. False if one was unreadable. */
static bool walk(const struct request *request, const struct proxies *proxies, const char *header,
                 struct origin *origin)
{
    const bool rfc7239 = strcmp(proxies->param, "HTTP_FORWARDED") == 0;
    char *list = arena_string(request->arena, header);
    bool readable = true;
    for (size_t found = 0; found < CANDIDATES_PER_LINE;) {
        char *comma = strrchr(list, ',');
        char *element = comma != NULL ? comma + 1 : list;
        const char *entry = rfc7239 ? forwarded_for(element) : string_trim(element);
        struct address address;
        if (!address_parse(entry, strlen(entry), &address)) {
            readable = false;
            found++;
        } else if (comma == NULL || !network_set_contains(&proxies->trusted, &address)) {
            *ARENA_APPEND(request->arena, &origin->candidates) = address;
            found = readable ? CANDIDATES_PER_LINE : found + 1;
        }
        if (comma == NULL)
            break;
        *comma = '\0';
    }
    return readable;
}

struct origin origin_find(const struct request *request, const struct proxies *proxies)
{
    struct origin origin = {0};
    const char *remote = request_param(request, "REMOTE_ADDR");
    struct address peer;
    if (remote == NULL || !address_parse(remote, strlen(remote), &peer))
        return origin;

    if (network_set_contains(&proxies->trusted, &peer)) {
        size_t lines = 0;
        size_t cursor = 0;
        for (const char *header;
             (header = request_next_param(request, proxies->param, &cursor)) != NULL;) {
            /* Of two lines, nothing tells which the proxy wrote. */
            origin.known = walk(request, proxies, header, &origin) && lines == 0;
            lines++;
        }
        if (origin.known)
            return origin;
    } else {
        origin.known = true;
        origin.unheard_proxy = request_param(request, proxies->param) != NULL;
    }
    *ARENA_APPEND(request->arena, &origin.candidates) = peer;
    return origin;
}
