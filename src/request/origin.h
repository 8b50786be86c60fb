/* Where a request came from, once trusted proxies have had their say. */
#pragma once

#include "request/address.h"
#include "request/request.h"

struct proxies {
    struct network_set trusted;
    const char *param; /* of the forwarding header */
};

struct origin {
    bool known;
    /* The client's address if it is known; otherwise all that might be. */
    LIST_OF(struct address) candidates;
    bool unheard_proxy; /* a peer that is not trusted sent the forwarding header */
};

struct origin origin_find(const struct request *request, const struct proxies *proxies);
