/* Forward-confirmed reverse DNS: an address has a name, and that name has the address. */
#pragma once

#include "host/host.h"
#include "request/address.h"

/*
 * Finds out which of `domains` the address belongs to, if the host has room for a lookup, and
 * leaves the answer for lookups_find. It waits for that no longer than LOOKUP_PATIENCE.
 */
void verify_address(struct host *host, const struct address *address,
                    const struct lookup_subject *subject, const struct strings *domains);
