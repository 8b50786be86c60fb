/*
 * The C library's resolver blocks for as long as it likes, so each lookup has a thread that nobody
 * joins. It uses nothing of the request or the config, and the process may end without it.
 */
#include "client/verify.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "util/domain.h"
#include "util/log.h"
#include "util/thread.h"

struct errand {
    struct arena arena;
    struct host *host;
    struct lookup_slot *slot;
    struct lookup_subject subject;
    struct address address;
    struct strings domains;
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static socklen_t to_socket_address(const struct address *address, union socket_address *peer)
{
    *peer = (union socket_address){.v6.sin6_family = AF_INET6};
    if (!address_is_ipv4(address)) {
        memcpy(&peer->v6.sin6_addr, address->bytes, sizeof peer->v6.sin6_addr);
        return sizeof peer->v6;
    }
    peer->v4.sin_family = AF_INET;
    memcpy(&peer->v4.sin_addr, address->bytes + IPV4_OFFSET_BITS / 8, sizeof peer->v4.sin_addr);
    return sizeof peer->v4;
}

static int domain_of_error(int error)
{
    const bool is_denial = error == EAI_NONAME || error == EAI_NODATA || error == EAI_ADDRFAMILY;
    return is_denial ? DOMAIN_NONE : DOMAIN_UNANSWERED;
}

/* The longest tells of all the others that fit, as it lies within them. */
static int longest_domain(const struct strings *domains, const char *name)
{
    int longest = DOMAIN_NONE;
    for (size_t i = 0; i < domains->count; i++) {
        if (domain_is_within(name, domains->items[i]) &&
            (longest < 0 || strlen(domains->items[i]) > strlen(domains->items[longest])))
            longest = (int)i;
    }
    return longest;
}

static int look_up(struct errand *errand)
{
    union socket_address peer;
    const socklen_t size = to_socket_address(&errand->address, &peer);
    char name[NI_MAXHOST];
    int error = getnameinfo(&peer.any, size, name, sizeof name, nullptr, 0, NI_NAMEREQD);
    if (error != 0)
        return domain_of_error(error);
    /* The address's owner chose the name, so one in any other domain is not even asked about. */
    const int domain = domain_is_valid(name) ? longest_domain(&errand->domains, name) : DOMAIN_NONE;
    if (domain == DOMAIN_NONE)
        return DOMAIN_NONE;

    const struct addrinfo hints = {.ai_family = peer.any.sa_family, .ai_socktype = SOCK_STREAM};
    struct addrinfo *all = nullptr;
    /* The final dot keeps the resolver's search list out of it. */
    error = getaddrinfo(arena_printf(&errand->arena, "%s.", name), nullptr, &hints, &all);
    if (error != 0)
        return domain_of_error(error);
    const struct addrinfo *one = all;
    while (one != nullptr && (one->ai_addrlen != size || memcmp(one->ai_addr, &peer, size) != 0))
        one = one->ai_next;
    const bool is_confirmed = one != nullptr;
    freeaddrinfo(all);
    return is_confirmed ? domain : DOMAIN_NONE;
}

static void finish(struct errand *errand, int domain)
{
    lookups_end(errand->host, errand->slot, &errand->subject, domain, clock_boot());
    host_close(errand->host);
    arena_free(&errand->arena);
    free(errand);
}

static void *run(void *errand)
{
    finish(errand, look_up(errand));
    return nullptr;
}

static void start(struct errand *errand, const struct strings *domains)
{
    for (size_t i = 0; i < domains->count; i++)
        *ARENA_APPEND(&errand->arena, &errand->domains) =
            arena_string(&errand->arena, domains->items[i]);
    pthread_t thread;
    if (thread_start(&thread, run, errand))
        pthread_detach(thread);
    else
        finish(errand, DOMAIN_UNANSWERED);
}

static void log_silence(struct host *host, const struct address *address)
{
    char text[NETWORK_TEXT_SIZE];
    network_format(&(struct network){*address, ADDRESS_BITS}, text);
    if (log_once(host, LOG_NO_DNS_ANSWER, 0))
        log_line("the DNS gave no answer about %s, so for now it does not count as the search "
                 "engine that it claims to be",
                 text);
}

void verify_address(struct host *host, const struct address *address,
                    const struct lookup_subject *subject, const struct strings *domains)
{
    const struct lookup_turn turn = lookups_begin(host, subject, clock_boot());
    if (turn.is_to_start) {
        struct errand *errand = alloc_zeroed(1, sizeof *errand);
        *errand = (struct errand){
            .host = host_keep(host), .slot = turn.slot, .subject = *subject, .address = *address};
        start(errand, domains);
    }
    if (turn.place != nullptr && lookups_wait(host, &turn, subject->id) == DOMAIN_UNANSWERED)
        log_silence(host, address);
}
