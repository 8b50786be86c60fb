#include "request/origin.h"

#include <string.h>

#include "util/text.h"

/* For each header line. The proxy's own entry is on the right, so padding cannot hide it. */
enum { CANDIDATES_PER_LINE = 4 };

static bool is_escaped(const char *text, size_t place)
{
    size_t backslashes = 0;
    while (backslashes < place && text[place - backslashes - 1] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

/* As strrchr, but not within quotes, where a proxy may repeat the client's own Host. */
static char *last_unquoted(char *text, char mark)
{
    bool quoted = false;
    for (size_t i = strlen(text); i-- > 0;) {
        if (text[i] == '"' && !is_escaped(text, i))
            quoted = !quoted;
        else if (text[i] == mark && !quoted)
            return text + i;
    }
    return NULL;
}

/* The sole address in an element of RFC 7239's Forwarded, such as for="[::1]:80";proto=http. */
static const char *forwarded_for(char *element)
{
    char *value = NULL;
    for (bool more = true; more;) {
        char *semicolon = last_unquoted(element, ';');
        char *pair = string_trim(semicolon != NULL ? semicolon + 1 : element);
        more = semicolon != NULL;
        if (more)
            *semicolon = '\0';
        if (string_after(pair, "for=") == NULL)
            continue;
        if (value != NULL)
            return "";
        value = pair + strlen("for=");
        value += *value == '"';
        *strchrnul(value, '"') = '\0';
    }
    return value != NULL ? value : "";
}

/* Walks from the right to the first entry that is not trusted. False if one was unreadable. */
static bool walk(const struct request *request, const struct proxies *proxies, const char *header,
                 struct origin *origin)
{
    const bool rfc7239 = strcmp(proxies->param, "HTTP_FORWARDED") == 0;
    char *list = arena_string(request->arena, header);
    bool readable = true;
    for (size_t found = 0; found < CANDIDATES_PER_LINE;) {
        char *comma = rfc7239 ? last_unquoted(list, ',') : strrchr(list, ',');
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
