#include "worker/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/endpoint.h"
#include "util/file.h"
#include "worker/peek.h"

enum { SYSTEMD_FD = 3, BACKLOG = 4096, PROBE_PATIENCE = 1 };

static bool is_listening(int fd)
{
    int listening = 0;
    socklen_t size = sizeof listening;
    return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) == 0 && listening;
}

static int inherited_fd(void)
{
    const char *pid = getenv("LISTEN_PID");
    if (pid != nullptr && strtol(pid, nullptr, 10) == getpid() && is_listening(SYSTEMD_FD))
        return SYSTEMD_FD;
    return is_listening(STDIN_FILENO) ? STDIN_FILENO : -1;
}

bool listener_is_inherited(void)
{
    return inherited_fd() >= 0;
}

static bool address_of(const struct endpoint *endpoint, struct address *address)
{
    char host[NI_MAXHOST];
    return getnameinfo((const struct sockaddr *)&endpoint->address, endpoint->size, host,
                       sizeof host, nullptr, 0, NI_NUMERICHOST) == 0 &&
           address_parse(host, address);
}

static const char *read_peers(struct listener *listener)
{
    const char *list = getenv("FCGI_WEB_SERVER_ADDRS");
    char *rest = list != nullptr ? arena_string(&listener->arena, list) : nullptr;
    for (const char *word; (word = strsep(&rest, ", ")) != nullptr;) {
        if (*word != '\0' && !network_parse(word, ARENA_APPEND(&listener->arena, &listener->peers)))
            return "FCGI_WEB_SERVER_ADDRS must list addresses, such as 192.0.2.1,192.0.2.2";
    }
    network_set_sort(&listener->peers);
    return nullptr;
}

/* Whoever can connect can name any client and any script, so strangers must not be able to. */
static const char *check_reach(struct listener *listener, const struct endpoint *endpoint)
{
    listener->is_tcp = endpoint->address.ss_family != AF_UNIX;
    struct address address;
    if (!listener->is_tcp || listener->peers.count > 0 ||
        (address_of(endpoint, &address) && address_is_loopback(&address)))
        return nullptr;
    return "other hosts could connect; list the web servers' addresses in FCGI_WEB_SERVER_ADDRS";
}

/* Removes what a dead worker left, and nothing else. */
static void remove_stale_socket(const char *path, const struct endpoint *endpoint)
{
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    const int probe = endpoint_connect(path, endpoint, PROBE_PATIENCE, &(const char *){nullptr});
    if (probe >= 0)
        close(probe);
    else if (errno == ECONNREFUSED)
        unlink(path);
}

static const char *bind_own(struct listener *listener, const char *address)
{
    struct endpoint endpoint;
    const char *problem = endpoint_resolve(address, &endpoint);
    if (problem != nullptr || (problem = check_reach(listener, &endpoint)) != nullptr)
        return problem;
    const char *path = endpoint_path(address);
    if (path != nullptr)
        remove_stale_socket(path, &endpoint);
    const int fd = listener->fd = socket(endpoint.address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return strerror(errno);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    const mode_t mask = umask(0117);
    const bool bound = bind(fd, (const struct sockaddr *)&endpoint.address, endpoint.size) == 0;
    umask(mask);
    if (!bound || listen(fd, BACKLOG) != 0)
        return strerror(errno);
    listener->path = path;
    listener->identity = path != nullptr ? file_identity(path) : 0;
    return nullptr;
}

static const char *adopt(struct listener *listener)
{
    listener->fd = inherited_fd();
    listener->was_spawned = listener->fd == STDIN_FILENO;
    struct endpoint endpoint = {.size = sizeof endpoint.address};
    if (listener->fd < 0)
        return strerror(ENOTSOCK);
    if (getsockname(listener->fd, (struct sockaddr *)&endpoint.address, &endpoint.size) != 0)
        return strerror(errno);
    return check_reach(listener, &endpoint);
}

const char *listener_open(struct listener *listener, const char *address)
{
    *listener = (struct listener){.fd = -1, .is_own = address != nullptr};
    const char *problem = read_peers(listener);
    if (problem == nullptr)
        problem = address != nullptr ? bind_own(listener, address) : adopt(listener);
    if (problem != nullptr)
        return problem;
    fcntl(listener->fd, F_SETFL, O_NONBLOCK);
    if (listener->is_tcp) { /* connections inherit both; the params must fit in the buffer */
        setsockopt(listener->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(listener->fd, SOL_SOCKET, SO_RCVBUF, &(int){2 * PARAMS_SIZE_MAX}, sizeof(int));
    }
    return nullptr;
}

int listener_accept(const struct listener *listener)
{
    struct endpoint peer = {.size = sizeof peer.address};
    const int fd =
        accept4(listener->fd, (struct sockaddr *)&peer.address, &peer.size, SOCK_CLOEXEC);
    struct address address;
    if (fd < 0 || !listener->is_tcp || listener->peers.count == 0 ||
        (address_of(&peer, &address) && network_set_contains(&listener->peers, &address)))
        return fd;
    close(fd);
    errno = ECONNABORTED;
    return -1;
}

void listener_close(struct listener *listener)
{
    if (listener->path != nullptr && file_identity(listener->path) == listener->identity)
        unlink(listener->path);
    if (listener->fd >= 0)
        close(listener->fd);
    arena_free(&listener->arena);
}
