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

/*
 * As strsep, but from the right, and it trims. It can pass over quotes, in which a proxy may repeat
 * the client's own Host.
 */
static char *cut_last(char **list, char mark, bool heeds_quotes)
{
    char *text = *list;
    bool quoted = false;
    for (size_t i = strlen(text); i-- > 0;) {
        if (heeds_quotes && text[i] == '"' && !is_escaped(text, i)) {
            quoted = !quoted;
        } else if (text[i] == mark && !quoted) {
            text[i] = '\0';
            return string_trim(text + i + 1);
        }
    }
    *list = nullptr;
    return string_trim(text);
}

/* The sole address in an element of RFC 7239's Forwarded, such as for="[::1]:80";proto=http. */
static const char *forwarded_for(char *element)
{
    char *value = nullptr;
    while (element != nullptr) {
        char *pair = cut_last(&element, ';', true);
        if (string_after(pair, "for=") == nullptr)
            continue;
        if (value != nullptr)
            return "";
        value = pair + strlen("for=");
        value += *value == '"';
        *strchrnul(value, '"') = '\0';
    }
    return value != nullptr ? value : "";
}

/* Walks from the right to the first entry that is not trusted. False if one was unreadable. */
static bool walk(const struct request *request, const struct proxies *proxies, const char *header,
                 struct origin *origin)
{
    const bool rfc7239 = strcmp(proxies->param, "HTTP_FORWARDED") == 0;
    char *list = arena_string(request->arena, header);
    bool readable = true;
    for (size_t found = 0; found < CANDIDATES_PER_LINE && list != nullptr;) {
        char *element = cut_last(&list, ',', rfc7239);
        const char *entry = rfc7239 ? forwarded_for(element) : element;
        struct address address;
        if (!address_parse(entry, &address)) {
            readable = false;
            found++;
        } else if (list == nullptr || !network_set_contains(&proxies->trusted, &address)) {
            *ARENA_APPEND(request->arena, &origin->candidates) = address;
            found = readable ? CANDIDATES_PER_LINE : found + 1;
        }
    }
    return readable;
}

struct origin origin_find(const struct request *request, const struct proxies *proxies)
{
    struct origin origin = {};
    const char *remote = request_param(request, "REMOTE_ADDR");
    struct address peer;
    if (remote == nullptr || !address_parse(remote, &peer))
        return origin;

    if (network_set_contains(&proxies->trusted, &peer)) {
        size_t cursor = 0;
        const char *header = nullptr;
        /* Of two lines, nothing tells which the proxy wrote. */
        for (int i = 0; (header = request_next_param(request, proxies->param, &cursor)) != nullptr;
             i++)
            origin.known = walk(request, proxies, header, &origin) && i == 0;
        if (origin.known)
            return origin;
    } else {
        origin.known = true;
        origin.unheard_proxy = request_param(request, proxies->param) != nullptr;
    }
    *ARENA_APPEND(request->arena, &origin.candidates) = peer;
    return origin;
}
