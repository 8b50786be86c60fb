/* IP addresses, networks and sets of them. An IPv4 address is held in its IPv6-mapped form. */
#pragma once

#include <stdint.h>

#include "util/alloc.h"

enum { ADDRESS_BITS = 128, IPV4_OFFSET_BITS = 96, NETWORK_TEXT_SIZE = 52 };

struct address {
    uint8_t bytes[16];
};

struct network {
    struct address first;
    int bits; /* of all 128 */
};

NAMED_LIST(network_set, struct network);

/* Reads an address with or without brackets, a port or a zone. */
bool address_parse(const char *text, struct address *address);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
/* Loopback, link-local or for private use: where a reverse proxy tends to be. */
bool address_is_private(const struct address *address);

/* The network of that size around `address`. */
struct network network_around(const struct address *address, int bits);
/* What counts as one client: an IPv4 address, or an IPv6 prefix. */
struct network network_of_client(const struct address *address, int ipv6_prefix);
/* Reads an address or a CIDR range. */
bool network_parse(const char *text, struct network *network);
/* A single address is written without its length. */
void network_format(const struct network *network, char text[NETWORK_TEXT_SIZE]);
bool network_contains(const struct network *network, const struct address *address);

/* Call once when all networks are in, before the first network_set_contains. */
void network_set_sort(struct network_set *set);
bool network_set_contains(const struct network_set *set, const struct address *address);
