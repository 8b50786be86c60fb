/* Who an address really belongs to, by forward-confirmed reverse DNS. */
#pragma once

#include "client/client.h"

/* Whether the request comes from a search engine. It may wait a moment for a lookup. */
bool engine_is_verified(const struct config *config, const struct store *store,
                        const struct request *request, const struct client *client);
