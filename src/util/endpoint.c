#include "util/endpoint.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/number.h"
#include "util/text.h"

enum {
    ADDRESSES_MAX = 8,
    /* How long the result of a lookup serves: while its addresses work, and once they do not. */
    LOOKUP_LIFETIME = 60000,
    LOOKUP_RETRY = 1000,
};

struct lookup {
    struct endpoint found[ADDRESSES_MAX];
    size_t count;
    const char *problem; /* if there are none */
    int64_t ended;
};

/* Names outlive any config, so that a reload while the resolver is down loses no address. */
struct known_name {
    struct known_name *next;
    struct lookup lookup;
    _Atomic size_t worked_last; /* which of its addresses */
    bool is_being_looked_up;
    char text[];
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t lookup_ended;
    struct known_name *first;
} names = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, nullptr};

const char *endpoint_path(const char *text)
{
    const char *path = string_after(text, "unix:");
    if (path != nullptr)
        return path;
    const bool bare_port = text[strspn(text, "0123456789")] == '\0';
    return strchr(text, '/') != nullptr || (strchr(text, ':') == nullptr && !bare_port) ? text
                                                                                        : nullptr;
}

static const char *parse_path(const char *path, struct endpoint *endpoint)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (*path == '\0' || strlen(path) >= sizeof address.sun_path)
        return "a socket's path must have from 1 to 107 bytes";
    memcpy(address.sun_path, path, strlen(path) + 1);
    memcpy(&endpoint->address, &address, sizeof address);
    endpoint->size = sizeof address;
    return nullptr;
}

/* Returns the port, or nullptr if the text is no host and port. */
static const char *split_host(const char *text, char host[NI_MAXHOST])
{
    const char *colon = strrchr(text, ':');
    char *end = nullptr;
    const long port = colon != nullptr ? strtol(colon + 1, &end, 10) : 0;
    if (port < 1 || port > UINT16_MAX || *end != '\0' || colon == text ||
        colon - text >= NI_MAXHOST)
        return nullptr;
    const size_t bracket = text[0] == '[' && colon[-1] == ']';
    *(char *)mempcpy(host, text + bracket, (size_t)(colon - text) - 2 * bracket) = '\0';
    return colon + 1;
}

static void look_up(const char *text, int flags, struct lookup *lookup)
{
    char host[NI_MAXHOST] = "";
    const char *port = split_host(text, host);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    struct addrinfo *all = nullptr;
    const int error = getaddrinfo(host, port, &hints, &all);
    *lookup =
        (struct lookup){.problem = error ? gai_strerror(error) : nullptr, .ended = clock_boot()};
    if (error != 0)
        return;
    /* Daemons told to listen on a name such as localhost mostly take its IPv4 address. */
    static const int families[] = {AF_INET, AF_INET6};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const struct addrinfo *one = all; one != nullptr; one = one->ai_next) {
            if (one->ai_family != families[i] || lookup->count == ADDRESSES_MAX)
                continue;
            memcpy(&lookup->found[lookup->count].address, one->ai_addr, one->ai_addrlen);
            lookup->found[lookup->count++].size = one->ai_addrlen;
        }
    }
    freeaddrinfo(all);
}

const char *endpoint_parse(const char *text, struct endpoint *endpoint)
{
    static const char expected[] =
        "expected a socket's path, or a host and port such as 127.0.0.1:9000";
    *endpoint = (struct endpoint){};
    const char *path = endpoint_path(text);
    if (path != nullptr)
        return parse_path(path, endpoint);
    char host[NI_MAXHOST];
    if (split_host(text, host) == nullptr)
        return expected;
    if (strchr(host, '%') !=
        nullptr) /* the interface in fe80::1%eth0 comes and goes, as names do */
        return nullptr;
    struct lookup literal;
    look_up(text, AI_NUMERICHOST, &literal);
    *endpoint = literal.found[0];
    return literal.count > 0 || (*host != '\0' && !strpbrk(host, " \t:[]")) ? nullptr : expected;
}

const char *endpoint_resolve(const char *text, struct endpoint *endpoint)
{
    const char *problem = endpoint_parse(text, endpoint);
    if (problem != nullptr || endpoint->size > 0)
        return problem;
    struct lookup lookup;
    look_up(text, 0, &lookup);
    *endpoint = lookup.found[0];
    return lookup.problem;
}

static struct known_name *find_name(const char *text)
{
    pthread_mutex_lock(&names.lock);
    struct known_name **link = &names.first;
    while (*link != nullptr && strcmp((*link)->text, text) != 0)
        link = &(*link)->next;
    if (*link == nullptr) {
        *link = alloc_zeroed(1, sizeof **link + strlen(text) + 1);
        memcpy((*link)->text, text, strlen(text));
        (*link)->lookup.ended = -LOOKUP_LIFETIME;
    }
    struct known_name *name = *link;
    pthread_mutex_unlock(&names.lock);
    return name;
}

/* One thread at a time asks again. Meanwhile, and if that fails, the old addresses serve. */
static struct lookup addresses_of(struct known_name *name, int64_t lifetime)
{
    pthread_mutex_lock(&names.lock);
    while (name->is_being_looked_up && name->lookup.count == 0)
        pthread_cond_wait(&names.lookup_ended, &names.lock);
    if (!name->is_being_looked_up && clock_boot() - name->lookup.ended >= lifetime) {
        struct lookup fresh;
        name->is_being_looked_up = true;
        pthread_mutex_unlock(&names.lock);
        look_up(name->text, 0, &fresh);
        pthread_mutex_lock(&names.lock);
        name->is_being_looked_up = false;
        if (fresh.count > 0 || name->lookup.count == 0)
            name->lookup = fresh;
        name->lookup.ended = fresh.ended;
        pthread_cond_broadcast(&names.lookup_ended);
    }
    const struct lookup lookup = name->lookup;
    pthread_mutex_unlock(&names.lock);
    return lookup;
}

static int connect_to(const struct endpoint *endpoint, int64_t patience)
{
    const int fd = socket(endpoint->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    socket_set_patience(fd, patience);
    if (endpoint->address.ss_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, (const struct sockaddr *)&endpoint->address, endpoint->size) == 0)
        return fd;
    const int error = errno;
    close(fd);
    errno = error;
    return -1;
}

/* Each address gets a share of the time that is left. errno is that of the likeliest one. */
static int connect_to_any(struct known_name *name, const struct lookup *lookup, int64_t deadline)
{
    const size_t likeliest = name->worked_last;
    int error = 0;
    for (size_t tried = 0; tried < lookup->count; tried++) {
        const size_t i = (likeliest + tried) % lookup->count;
        const int64_t share = (deadline - clock_boot()) / (int64_t)(lookup->count - tried);
        const int fd = connect_to(&lookup->found[i], max64(share, 1));
        if (fd >= 0) {
            name->worked_last = i;
            return fd;
        }
        error = error != 0 ? error : errno;
    }
    errno = error;
    return -1;
}

int endpoint_connect(const char *text, const struct endpoint *parsed, int64_t patience,
                     const char **lookup_problem)
{
    *lookup_problem = nullptr;
    if (parsed->size > 0)
        return connect_to(parsed, patience);
    struct known_name *name = find_name(text);
    const struct lookup known = addresses_of(name, LOOKUP_LIFETIME);
    const int64_t deadline = clock_boot() + patience;
    int fd = connect_to_any(name, &known, deadline);
    if (fd < 0) { /* it may have moved */
        const int error = errno;
        const struct lookup fresh = addresses_of(name, LOOKUP_RETRY);
        *lookup_problem = fresh.problem;
        errno = error;
        if (fresh.ended != known.ended)
            fd = connect_to_any(name, &fresh, deadline);
    }
    if (fd >= 0)
        socket_set_patience(fd, patience);
    return fd;
}

void socket_set_patience(int fd, int64_t patience)
{
    const struct timeval time = {.tv_sec = patience / SECOND, .tv_usec = patience % SECOND * 1000};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
}
