/* One line of a Common or Combined access log. */
#pragma once

#include <stdint.h>

/* The strings point into the line. Those after `bytes` may be nullptr. */
struct access {
    int64_t time;
    const char *client; /* an address or a host name */
    const char *method;
    const char *target;
    int status;
    int64_t bytes;
    const char *host;
    const char *user;
    const char *referer;
    const char *agent;
    const char *forwarded; /* the field that nginx's "main" format adds */
};

/* Returns nullptr, or what is wrong. Cuts `line` up. */
const char *access_parse(char *line, struct access *access);
