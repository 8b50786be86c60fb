/* The far end is a socket from the start, but has no inode until its server has accepted it. */
#include "util/backlog.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

/* False unless the kernel gives `answer_size` bytes about such a socket. See sock_diag(7). */
static bool ask_kernel(void *question, size_t question_size, void *answer, size_t answer_size)
{
    struct nlmsghdr head = {.nlmsg_len = (uint32_t)(sizeof head + question_size),
                            .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                            .nlmsg_flags = NLM_F_REQUEST};
    struct iovec out[] = {{&head, sizeof head}, {question, question_size}};
    struct iovec in[] = {{&head, sizeof head}, {answer, answer_size}};
    const int kernel =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    const bool has_answered = writev(kernel, out, 2) > 0 &&
                              readv(kernel, in, 2) == (ssize_t)(sizeof head + answer_size) &&
                              head.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(kernel);
    return has_answered;
}

static bool is_in_unix_backlog(int fd)
{
    struct stat status = {};
    fstat(fd, &status);
    struct unix_diag_req question = {.sdiag_family = AF_UNIX,
                                     .udiag_ino = (uint32_t)status.st_ino,
                                     .udiag_show = UDIAG_SHOW_PEER,
                                     .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    struct {
        struct unix_diag_msg ours;
        struct nlattr label;
        uint32_t peer_inode;
    } answer;
    return ask_kernel(&question, sizeof question, &answer, sizeof answer) &&
           answer.label.nla_type == UNIX_DIAG_PEER && answer.peer_inode == 0;
}

static void set_end(const struct sockaddr_storage *end, __be16 *port, __be32 address[4])
{
    const struct sockaddr_in *ipv4 = (const void *)end;
    const struct sockaddr_in6 *ipv6 = (const void *)end;
    *port = ipv4->sin_port;
    if (end->ss_family == AF_INET)
        address[0] = ipv4->sin_addr.s_addr;
    else
        memcpy(address, &ipv6->sin6_addr, sizeof ipv6->sin6_addr);
}

bool socket_is_in_backlog(int fd)
{
    struct sockaddr_storage ours = {};
    struct sockaddr_storage theirs = {};
    getsockname(fd, (struct sockaddr *)&ours, &(socklen_t){sizeof ours});
    if (ours.ss_family == AF_UNIX)
        return is_in_unix_backlog(fd);
    getpeername(fd, (struct sockaddr *)&theirs, &(socklen_t){sizeof theirs});
    struct inet_diag_req_v2 question = {
        .sdiag_family = (uint8_t)ours.ss_family,
        .sdiag_protocol = IPPROTO_TCP,
        .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    set_end(&theirs, &question.id.idiag_sport, question.id.idiag_src);
    set_end(&ours, &question.id.idiag_dport, question.id.idiag_dst);
    struct inet_diag_msg answer;
    return ask_kernel(&question, sizeof question, &answer, sizeof answer) &&
           answer.idiag_inode == 0;
}
