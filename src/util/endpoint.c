#include "util/endpoint.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/un.h>

#include "util/clock.h"
#include "util/text.h"

const char *endpoint_path(const char *text)
{
    const char *path = string_after(text, "unix:");
    if (path != NULL)
        return path;
    const bool bare_port = text[strspn(text, "0123456789")] == '\0';
    return strchr(text, '/') != NULL || (strchr(text, ':') == NULL && !bare_port) ? text : NULL;
}

static const char *parse_path(const char *path, struct endpoint *endpoint)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (*path == '\0' || strlen(path) >= sizeof address.sun_path)
        return "a socket's path must have from 1 to 107 bytes";
    memcpy(address.sun_path, path, strlen(path) + 1);
    memcpy(&endpoint->address, &address, sizeof address);
    endpoint->size = sizeof address;
    return NULL;
}

static const char *parse_host_and_port(const char *text, struct endpoint *endpoint)
{
    char host[NI_MAXHOST] = "";
    const char *colon = strrchr(text, ':');
    char *end = NULL;
    const long port = colon != NULL ? strtol(colon + 1, &end, 10) : 0;
    if (port < 1 || port > UINT16_MAX || *end != '\0' || colon == text ||
        (size_t)(colon - text) >= sizeof host)
        return "expected a socket's path, or a host and port such as 127.0.0.1:9000";
    const size_t bracket = text[0] == '[' && colon[-1] == ']';
    memcpy(host, text + bracket, (size_t)(colon - text) - 2 * bracket);

    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    const int error = getaddrinfo(host, colon + 1, &hints, &found);
    if (error != 0)
        return gai_strerror(error);
    /* Daemons told to listen on a name such as localhost mostly take its IPv4 address. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next != NULL)
        chosen = chosen->ai_next;
    memcpy(&endpoint->address, chosen->ai_addr, chosen->ai_addrlen);
    endpoint->size = chosen->ai_addrlen;
    freeaddrinfo(found);
    return NULL;
}

const char *endpoint_parse(const char *text, struct endpoint *endpoint)
{
    *endpoint = (struct endpoint){0};
    const char *path = endpoint_path(text);
    return path != NULL ? parse_path(path, endpoint) : parse_host_and_port(text, endpoint);
}

void socket_set_patience(int fd, int64_t patience)
{
    const struct timeval time = {.tv_sec = patience / SECOND, .tv_usec = patience % SECOND * 1000};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
}
