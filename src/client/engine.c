#include "client/engine.h"

#include <string.h>

#include "client/verify.h"
#include "request/cookies.h"
#include "util/domain.h"
#include "util/number.h"

enum { AGENT_SIZE = 512, IPV4_NEIGHBOURHOOD = IPV4_OFFSET_BITS + 24, IPV6_NEIGHBOURHOOD = 48 };

/* Not google.com, which also has fetchers that anyone can set off. */
static const char *const engine_domains[] = {
    "googlebot.com", "search.msn.com", "applebot.apple.com",
    "yandex.ru",     "yandex.com",     "yandex.net",
};
static const char *const engine_words[] = {
    "googlebot", "google-inspectiontool", "bingbot", "applebot", "yandex.com/bots", nullptr,
};
static const char *const robot_words[] = {"bot", "crawl", "spider", nullptr};

/*
 * Where the engines mostly crawl from. These prove nothing. They only go first for a lookup, which
 * matters when false claims begin before any true one has been verified.
 */
static const char *const likely_ranges[] = {
    "66.249.64.0/19", "2001:4860:4801::/48",                                        /* Google */
    "40.77.167.0/24", "52.167.144.0/24",     "157.55.39.0/24",  "207.46.13.0/24",   /* Bing */
    "17.0.0.0/8",                                                                   /* Apple */
    "5.255.192.0/18", "87.250.224.0/19",     "95.108.128.0/17", "213.180.192.0/19", /* Yandex */
    "2a02:6b8::/32",
};

static bool has_any(const char *agent, const char *const *words)
{
    while (*words != nullptr && strstr(agent, *words) == nullptr)
        words++;
    return *words != nullptr;
}

static bool claims_plan(const char *agent, struct request *request, const struct plan *plan)
{
    bool claims = plan->hosts.count > 0 && has_any(agent, robot_words);
    for (size_t i = 0; i < plan->hosts.count && !claims; i++)
        claims = strstr(agent, domain_base(plan->hosts.items[i])) != nullptr;
    return claims && request_runs(request, plan->program);
}

static enum robot_claim claim_of(const struct config *config, struct request *request)
{
    const char *header = request_param(request, "HTTP_USER_AGENT");
    if (header == nullptr || config->server.verify_engines == VERIFY_NEVER)
        return CLAIMS_NOTHING;
    char agent[AGENT_SIZE];
    const size_t size = strnlen(header, sizeof agent - 1);
    for (size_t i = 0; i < size; i++)
        agent[i] = ascii_lower(header[i]);
    agent[size] = '\0';
    for (size_t i = 0; i < config->plans.count; i++) {
        if (claims_plan(agent, request, &config->plans.items[i]))
            return CLAIMS_PLAN;
    }
    return has_any(agent, engine_words) ? CLAIMS_ENGINE : CLAIMS_NOTHING;
}

/* A plan's rates hold with or without pressure, so its robots are always looked up. */
static bool may_look_up(const struct config *config, const struct store *store,
                        const struct request *request, const struct client *client,
                        enum robot_claim claim)
{
    const bool is_command = store->clock != nullptr || store->tiers[TIER_SQLITE].is_quiet;
    /* Engines keep no cookies, so what comes back with ours must not take their turn. */
    return !is_command && !client->exempt && cookie_as_sent(request, COOKIE_VISITOR) == nullptr &&
           (claim == CLAIMS_PLAN || config->server.verify_engines == VERIFY_ALWAYS ||
            host_seats(store->host)->contended_until > clock_boot());
}

static uint64_t network_id(const struct store *store, const struct address *address, int bits)
{
    const struct network network = network_around(address, bits);
    char text[NETWORK_TEXT_SIZE];
    network_format(&network, text);
    return store_hash(store, text);
}

static bool is_likely(const struct address *address)
{
    struct network range;
    for (size_t i = 0; i < COUNT_OF(likely_ranges); i++) {
        if (network_parse(likely_ranges[i], &range) && network_contains(&range, address))
            return true;
    }
    return false;
}

static struct strings all_domains(const struct config *config, struct arena *arena)
{
    struct strings domains = {};
    for (size_t i = 0; i < COUNT_OF(engine_domains); i++)
        *ARENA_APPEND(arena, &domains) = engine_domains[i];
    for (size_t i = 0; i < config->plans.count; i++) {
        for (size_t j = 0; j < config->plans.items[i].hosts.count; j++)
            *ARENA_APPEND(arena, &domains) = config->plans.items[i].hosts.items[j];
    }
    return domains;
}

/* An answer is a place among the domains, so it is good only for the same list of them. */
static uint64_t answer_id(const struct store *store, const struct address *address,
                          const struct strings *domains)
{
    uint64_t id = network_id(store, address, ADDRESS_BITS);
    for (size_t i = 0; i < domains->count; i++)
        id = hash_bytes(id, domains->items[i], strlen(domains->items[i]) + 1);
    return hash_pair(id, domains->count);
}

struct robot robot_of_request(const struct config *config, const struct store *store,
                              struct request *request, const struct client *client)
{
    struct robot robot = {.claim = claim_of(config, request)};
    if (robot.claim == CLAIMS_NOTHING || !client->origin.known)
        return robot;
    const struct address *address = client->origin.candidates.items;
    const struct strings domains = all_domains(config, request->arena);
    const uint64_t id = answer_id(store, address, &domains);
    int domain = lookups_find(store->host, id, clock_boot());
    if (domain == DOMAIN_NONE && may_look_up(config, store, request, client, robot.claim)) {
        const int bits = address_is_ipv4(address) ? IPV4_NEIGHBOURHOOD : IPV6_NEIGHBOURHOOD;
        const struct lookup_subject subject = {id, network_id(store, address, bits),
                                               is_likely(address)};
        verify_address(store->host, address, &subject, &domains);
        domain = lookups_find(store->host, id, clock_boot());
    }
    if (domain >= 0 && (size_t)domain < domains.count)
        robot.domain = domains.items[domain];
    return robot;
}

static bool is_within_any(const struct robot *robot, const char *const *domains, size_t count)
{
    for (size_t i = 0; robot->domain != nullptr && i < count; i++) {
        if (domain_is_within(robot->domain, domains[i]))
            return true;
    }
    return false;
}

bool robot_is_engine(const struct robot *robot)
{
    return is_within_any(robot, engine_domains, COUNT_OF(engine_domains));
}

bool robot_is_in_plan(const struct robot *robot, const struct plan *plan)
{
    return is_within_any(robot, plan->hosts.items, plan->hosts.count);
}
