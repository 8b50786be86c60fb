/*
 * A label names a bucket's owner, in the store's ids, in the log and in `top`:
 *
 *     192.0.2.7   2001:db8::/64   key:shop   user:ann   hash:5f0c...   all   all:paid   unknown
 *
 * joined by "+" where `per` combines several. It holds no secret, no space and no control.
 */
#pragma once

#include "limiter/limiter.h"

enum { LABEL_MAX = 110 };

#define LABEL_UNKNOWN "unknown"

const char *label_network(struct arena *arena, struct network network);
/* Its /24 or /48. */
const char *label_net(struct arena *arena, const struct address *address);
const char *label_name(const struct limiter *limiter, struct arena *arena, const char *prefix,
                       const char *name);
const char *label_value(const struct limiter *limiter, struct arena *arena, const char *value);
const char *label_join(const struct limiter *limiter, struct arena *arena, const char *first,
                       const char *second);

/* Sets a charge's label, its hash and its role. `request` is NULL for a command. */
void label_charge(const struct decision *decision, struct request *request, struct charge *charge);
