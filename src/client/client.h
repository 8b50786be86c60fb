/* Who is asking, and which plan they are in. */
#pragma once

#include "config/config.h"
#include "store/store.h"

struct client {
    struct origin origin;
    const char *key;     /* the name of its registered API key, or nullptr */
    const char *user;    /* or nullptr */
    const char *typed;   /* for a command, CLIENT as it was typed; else nullptr */
    const char *address; /* the label of its address */
    const char *label;   /* of its key, else its user, else its address */
    const char *plan;
    uint32_t rank; /* in a queue; the lowest goes first */
    bool exempt;
};

struct client client_of_request(const struct config *config, const struct store *store,
                                struct request *request);
/* From an address, key:NAME, user:NAME, a key's secret, or any other value. */
struct client client_of_text(const struct config *config, const struct store *store,
                             struct arena *arena, const char *text);
