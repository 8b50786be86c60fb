/* A socket's address as people write it: a path, 127.0.0.1:9000, [::1]:9000 or host:9000. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

struct endpoint {
    struct sockaddr_storage address;
    socklen_t size;
};

/* The path in "unix:PATH" or in text with a slash or no colon; nullptr for a host and port. */
const char *endpoint_path(const char *text);
/* Returns nullptr, or what is wrong. It asks nobody, so a name gives an endpoint of size 0. */
const char *endpoint_parse(const char *text, struct endpoint *endpoint);
/* The same, but a name is looked up now, and gives its first address. */
const char *endpoint_resolve(const char *text, struct endpoint *endpoint);
/*
 * Connects to what endpoint_parse made of `text`, or to any address of a name. Returns a socket
 * with that patience, or -1: then `lookup_problem` tells why, or if it is nullptr, errno.
 */
int endpoint_connect(const char *text, const struct endpoint *parsed, int64_t patience,
                     const char **lookup_problem);
/* Makes each blocking read or write on a socket give up after `patience`. */
void socket_set_patience(int fd, int64_t patience);
