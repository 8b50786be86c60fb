#include "client/client.h"

#include <string.h>

#include "client/cookie.h"
#include "client/engine.h"
#include "client/label.h"
#include "util/log.h"

static bool lists_user(const struct plan *plan, const char *user)
{
    for (size_t i = 0; user != nullptr && i < plan->users.count; i++) {
        if (strcmp(plan->users.items[i], user) == 0)
            return true;
    }
    return false;
}

/* A stranger is not in it. Any crawler can keep a cookie that no login had to grant. */
static enum standing standing_in(const struct store *store, struct request *request,
                                 const struct client *client, const struct plan *plan)
{
    if (request != nullptr && !request_runs(request, plan->program))
        return STANDING_STRANGER;
    if (lists_user(plan, client->user) ||
        (client->origin.known &&
         network_set_contains(&plan->addresses, client->origin.candidates.items)))
        return STANDING_KNOWN;
    if (robot_is_in_plan(&client->robot, plan))
        return STANDING_ENGINE;
    if (request == nullptr || cookie_time_left(store, request, client, plan) == 0)
        return STANDING_STRANGER;
    return plan->grant.count > 0 ? STANDING_KNOWN : STANDING_COOKIE;
}

static void choose_plan(const struct config *config, const struct store *store,
                        struct request *request, struct client *client)
{
    size_t place = 0;
    for (; place < config->plans.count; place++) {
        client->standing = standing_in(store, request, client, &config->plans.items[place]);
        if (client->standing != STANDING_STRANGER)
            break;
    }
    if (place < config->plans.count)
        client->plan = config->plans.items[place].name;
    else
        client->plan = client->user != nullptr ? PLAN_USER : PLAN_ANONYMOUS;
    client->rank = client->user != nullptr ? 0 : (uint32_t)place + 1;
}

/* Fills in what follows from the origin, the key and the user. */
static void complete(const struct config *config, const struct store *store,
                     struct request *request, struct arena *arena, struct client *client)
{
    const struct server_settings *server = &config->server;
    if (client->origin.known) {
        const struct address *address = client->origin.candidates.items;
        client->address =
            label_network(arena, network_of_client(address, (int)server->ipv6_prefix));
        client->exempt = network_set_contains(&server->exempt, address);
    }
    client->label = client->address;
    if (client->key != nullptr)
        client->label = label_name(store, arena, "key:", client->key);
    else if (client->user != nullptr)
        client->label = label_name(store, arena, "user:", client->user);
    if (client->key != nullptr)
        return;
    if (request != nullptr)
        client->robot = robot_of_request(config, store, request, client);
    choose_plan(config, store, request, client);
}

static bool find_key(const struct store *store, struct arena *arena, const char *secret,
                     struct client *client)
{
    struct api_key key;
    if (secret == nullptr || !registry_find_key(store->registry, arena, secret, &key))
        return false;
    client->key = key.name;
    client->plan = key.plan;
    return true;
}

static const char *bearer_token(const struct request *request)
{
    /* Apache keeps the header from scripts, so the snippets copy it to where only we see it. */
    const char *header = request_param(request, "FCGILIMIT_AUTHORIZATION");
    if (header == nullptr)
        header = request_param(request, "HTTP_AUTHORIZATION");
    const char *token = header != nullptr ? string_after(header, "Bearer ") : nullptr;
    return token != nullptr ? token + strspn(token, " ") : nullptr;
}

static void hint_at_proxy(const struct store *store, const struct client *client)
{
    if (address_is_private(client->origin.candidates.items) &&
        log_once(store->host, LOG_UNTRUSTED_PROXY, 0))
        log_line("%s sends a forwarding header and is not in trusted_proxies, so all whom it "
                 "forwards count as one client; if it is your proxy, add it under [server]",
                 client->address);
}

/* The best of what its plan and all else say of it. */
static enum standing standing_of(const struct client *client)
{
    if (client->standing == STANDING_KNOWN || client->key != nullptr || client->user != nullptr ||
        client->visitor.has_pressed)
        return STANDING_KNOWN;
    if (client->standing == STANDING_ENGINE || robot_is_engine(&client->robot))
        return STANDING_ENGINE;
    return client->visitor.id != 0 ? STANDING_COOKIE : client->standing;
}

struct client client_of_request(const struct config *config, const struct store *store,
                                struct request *request)
{
    struct client client = {
        .origin = origin_find(request, &config->server.proxies),
        .address = LABEL_UNKNOWN,
    };
    if (!find_key(store, request->arena, request_param(request, "HTTP_X_API_KEY"), &client))
        find_key(store, request->arena, bearer_token(request), &client);
    /* nginx sets REMOTE_USER from any Authorization header, whether it checked it or not. */
    if (request_param(request, "AUTH_TYPE") != nullptr)
        client.user = request_param(request, "REMOTE_USER");
    complete(config, store, request, request->arena, &client);
    client.visitor = visitor_of_request(config, store, request, &client);
    client.standing = standing_of(&client);
    if (client.origin.unheard_proxy)
        hint_at_proxy(store, &client);
    return client;
}

struct client client_of_text(const struct config *config, const struct store *store,
                             struct arena *arena, const char *text)
{
    struct client client = {.typed = text};
    const char *key_name = string_after(text, "key:");
    struct address address;
    if (address_parse(text, &address)) {
        client.origin.known = true;
        *ARENA_APPEND(arena, &client.origin.candidates) = address;
    } else if (key_name != nullptr) {
        const struct api_keys keys = registry_keys(store->registry, arena, key_name);
        client.key = keys.count > 0 ? keys.items[0].name : key_name;
        client.plan = keys.count > 0 ? keys.items[0].plan : PLAN_ANONYMOUS;
    } else {
        client.user = string_after(text, "user:");
        find_key(store, arena, text, &client);
    }
    /* What is no address stands in for one, so that a script can count by any name. */
    client.address = label_value(store, arena, text);
    complete(config, store, nullptr, arena, &client);
    return client;
}
