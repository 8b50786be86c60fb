/* The socket that a worker takes connections from. */
#pragma once

#include "request/address.h"

struct listener {
    int fd;
    bool is_own;
    bool was_spawned; /* by a web server, which put it on descriptor 0 */
    const char *path; /* of a socket of our own, to remove at the end */
    uint64_t identity;
    struct network_set peers; /* FCGI_WEB_SERVER_ADDRS */
    bool is_tcp;
    struct arena arena;
};

/* Whether a web server or systemd has handed this process a socket. */
bool listener_is_inherited(void);
/* Listens on `address`, or with nullptr, on the inherited socket. Returns nullptr, or what is
 * wrong. */
const char *listener_open(struct listener *listener, const char *address);
/* Never blocks. -1 sets errno; a peer that may not connect gives ECONNABORTED. */
int listener_accept(const struct listener *listener);
void listener_close(struct listener *listener);
