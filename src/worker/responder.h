/* One FastCGI request, through libfcgi. */
#pragma once

#include "worker/reload.h"

struct responder {
    struct reloader *reloader;
    bool was_spawned; /* by the web server, as under mod_fcgid */
};

/* Call once the params have come whole. Returns whether the connection can take another request. */
bool responder_serve(const struct responder *responder, int fd, bool has_no_body);
