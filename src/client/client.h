/* Who is asking, and which plan they are in. */
#pragma once

#include "config/config.h"
#include "store/store.h"

/* What the visitor's cookie, or a plan's, tells of a browser. All zeros if it has none. */
struct visitor {
    uint64_t id;
    int64_t since; /* by the wall clock: when it pressed the button, or else got the cookie */
    bool has_pressed;
};

/* What its User-Agent says that it is, and what the DNS says. */
struct robot {
    enum robot_claim { CLAIMS_NOTHING, CLAIMS_ENGINE, CLAIMS_PLAN } claim;
    const char *domain; /* that its address is verified to belong to, or nullptr */
};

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
    enum standing standing;
    struct visitor visitor;
    struct robot robot;
};

struct client client_of_request(const struct config *config, const struct store *store,
                                struct request *request);
/* From an address, key:NAME, user:NAME, a key's secret, or any other value. */
struct client client_of_text(const struct config *config, const struct store *store,
                             struct arena *arena, const char *text);
