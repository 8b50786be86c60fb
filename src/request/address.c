#include "request/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/text.h"

static const struct address ipv4_space = {{[10] = 0xff, [11] = 0xff}};

enum { IPV4_OFFSET = IPV4_OFFSET_BITS / 8 };

static bool parse_bare(const char *text, struct address *address)
{
    *address = ipv4_space;
    return inet_pton(AF_INET, text, address->bytes + IPV4_OFFSET) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

bool address_parse(const char *text, struct address *address)
{
    char copy[80];
    if (memccpy(copy, text, '\0', sizeof copy) == nullptr)
        return false;

    char *host = copy;
    char *port = strchr(copy, ':');
    if (copy[0] == '[') {
        char *close = strchr(++host, ']');
        if (close == nullptr || (close[1] != '\0' && close[1] != ':'))
            return false;
        *close = '\0';
        port = close[1] == ':' ? close + 1 : nullptr;
    } else if (port != strrchr(copy, ':')) {
        port = nullptr;
    }
    if (port != nullptr) {
        /* RFC 7239 lets a proxy hide the port behind a name that starts with "_". */
        if (!string_consists_of(port + 1, DIGITS) && port[1] != '_')
            return false;
        *port = '\0';
    }
    *strchrnul(host, '%') = '\0';
    return parse_bare(host, address);
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, ipv4_space.bytes, IPV4_OFFSET) == 0;
}

static bool is_in_any(const struct address *address, const char *const *ranges)
{
    struct network network;
    for (; *ranges != nullptr; ranges++) {
        if (network_parse(*ranges, &network) && network_contains(&network, address))
            return true;
    }
    return false;
}

bool address_is_loopback(const struct address *address)
{
    static const char *const ranges[] = {"127.0.0.0/8", "::1", nullptr};
    return is_in_any(address, ranges);
}

bool address_is_private(const struct address *address)
{
    static const char *const ranges[] = {"10.0.0.0/8",    "172.16.0.0/12",  "192.168.0.0/16",
                                         "100.64.0.0/10", "169.254.0.0/16", "fc00::/7",
                                         "fe80::/10",     nullptr};
    return address_is_loopback(address) || is_in_any(address, ranges);
}

struct network network_around(const struct address *address, int bits)
{
    struct network network = {*address, bits};
    if (bits < ADDRESS_BITS) {
        uint8_t *last = &network.first.bytes[bits / 8];
        *last &= (uint8_t)(0xff00 >> bits % 8);
        memset(last + 1, 0, (size_t)(15 - bits / 8));
    }
    return network;
}

struct network network_of_client(const struct address *address, int ipv6_prefix)
{
    return network_around(address, address_is_ipv4(address) ? ADDRESS_BITS : ipv6_prefix);
}

bool network_parse(const char *text, struct network *network)
{
    char host[INET6_ADDRSTRLEN] = "";
    const char *slash = strchrnul(text, '/');
    if ((size_t)(slash - text) >= sizeof host)
        return false;
    memcpy(host, text, (size_t)(slash - text));
    struct address address;
    if (!parse_bare(host, &address))
        return false;
    long bits = ADDRESS_BITS;
    if (*slash == '/') {
        if (!string_consists_of(slash + 1, DIGITS) || strlen(slash + 1) > 3)
            return false;
        bits =
            strtol(slash + 1, nullptr, 10) + (strchr(host, ':') == nullptr ? IPV4_OFFSET_BITS : 0);
    }
    if (bits > ADDRESS_BITS)
        return false;
    *network = network_around(&address, (int)bits);
    return true;
}

/* inet_ntop goes through sprintf, which would be a fifth of a remembered refusal. */
static void format_ipv4(const uint8_t bytes[4], char *text)
{
    for (int i = 0; i < 4; i++) {
        if (bytes[i] >= 100)
            *text++ = (char)('0' + bytes[i] / 100);
        if (bytes[i] >= 10)
            *text++ = (char)('0' + bytes[i] / 10 % 10);
        *text++ = (char)('0' + bytes[i] % 10);
        *text++ = i < 3 ? '.' : '\0';
    }
}

void network_format(const struct network *network, char text[NETWORK_TEXT_SIZE])
{
    const bool ipv4 = address_is_ipv4(&network->first);
    if (ipv4)
        format_ipv4(network->first.bytes + IPV4_OFFSET, text);
    else
        inet_ntop(AF_INET6, network->first.bytes, text, INET6_ADDRSTRLEN);
    if (network->bits < ADDRESS_BITS) {
        const size_t size = strlen(text);
        snprintf(text + size, NETWORK_TEXT_SIZE - size, "/%d",
                 network->bits - (ipv4 ? IPV4_OFFSET_BITS : 0));
    }
}

/* IPv4 comes first, and apart: ::/64, the network of ::1, must not take in all of it. */
static int compare_addresses(const struct address *a, const struct address *b)
{
    const int by_family = address_is_ipv4(b) - address_is_ipv4(a);
    return by_family != 0 ? by_family : memcmp(a, b, sizeof *a);
}

/* Orders an address against a network, in which it compares equal. */
static int compare_to_network(const void *address, const void *item)
{
    const struct network *network = item;
    if (address_is_ipv4(address) != address_is_ipv4(&network->first))
        return compare_addresses(address, &network->first);
    const struct network masked = network_around(address, network->bits);
    return memcmp(&masked.first, &network->first, sizeof masked.first);
}

bool network_contains(const struct network *network, const struct address *address)
{
    return compare_to_network(address, network) == 0;
}

static int compare_networks(const void *first, const void *second)
{
    const struct network *a = first;
    const struct network *b = second;
    const int order = compare_addresses(&a->first, &b->first);
    return order != 0 ? order : a->bits - b->bits;
}

/* Two networks are disjoint, or one holds the other. Dropping those held leaves them in order. */
void network_set_sort(struct network_set *set)
{
    if (set->count == 0)
        return;
    qsort(set->items, set->count, sizeof *set->items, compare_networks);
    size_t kept = 1;
    for (size_t i = 1; i < set->count; i++) {
        if (!network_contains(&set->items[kept - 1], &set->items[i].first))
            set->items[kept++] = set->items[i];
    }
    set->count = kept;
}

bool network_set_contains(const struct network_set *set, const struct address *address)
{
    return set->count > 0 && bsearch(address, set->items, set->count, sizeof *set->items,
                                     compare_to_network) != nullptr;
}
