/* Who is asking, and which plan they are in. */
#pragma once

#include "limiter/limiter.h"

struct client client_of_request(const struct limiter *limiter, struct request *request);
/* From an address, key:NAME, user:NAME, a key's secret, or any other value. */
struct client client_of_text(const struct limiter *limiter, struct arena *arena, const char *text);
