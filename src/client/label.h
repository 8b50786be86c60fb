/*
 * A label names a bucket's owner, in the store's ids, in the log and in `top`:
 *
 *     192.0.2.7   2001:db8::/64   key:shop   user:ann   hash:5f0c...   all   all:paid   unknown
 *
 * joined by "+" where `per` combines several. It holds no secret, no space and no control.
 */
#pragma once

#include "client/client.h"

enum { LABEL_MAX = 110 };

#define LABEL_UNKNOWN "unknown"

struct label {
    const char *text;
    uint64_t hash;
    bool is_shared; /* its bucket also refuses people who did not fill it */
};

/* Whom a limit counts. `request` is nullptr for a command. */
struct label label_of(const struct store *store, struct arena *arena, const struct client *client,
                      struct request *request, const struct limit *limit);
struct label label_of_text(const struct store *store, const char *text);

const char *label_network(struct arena *arena, struct network network);
/* Its /24 or /48. */
const char *label_net(struct arena *arena, const struct address *address);
const char *label_name(const struct store *store, struct arena *arena, const char *prefix,
                       const char *name);
const char *label_value(const struct store *store, struct arena *arena, const char *value);
const char *label_join(const struct store *store, struct arena *arena, const char *first,
                       const char *second);
