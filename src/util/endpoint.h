/* A socket's address as people write it: a path, 127.0.0.1:9000, [::1]:9000 or host:9000. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

struct endpoint {
    struct sockaddr_storage address;
    socklen_t size;
};

/* The path in "unix:PATH" or in text with a slash or no colon; NULL for a host and port. */
const char *endpoint_path(const char *text);
/* Returns NULL, or what is wrong. A host name is looked up. */
const char *endpoint_parse(const char *text, struct endpoint *endpoint);
/* Makes each blocking read or write on a socket give up after `patience`. */
void socket_set_patience(int fd, int64_t patience);
