#include "client/cookie.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "request/cookies.h"
#include "util/number.h"

enum { SIGNATURE_SIZE = 16 };

static bool is_granted(const struct plan *plan)
{
    return plan->grant.count > 0;
}

static const char *signed_value(const struct store *store, struct arena *arena,
                                const struct client *client, const struct plan *plan,
                                int64_t expiry)
{
    const char *facts = arena_printf(arena, "cookie %s %" PRId64 " %s", plan->name, expiry,
                                     is_granted(plan) ? "granted" : client->address);
    uint8_t signature[SIGNATURE_SIZE];
    crypto_generichash(signature, sizeof signature, (const uint8_t *)facts, strlen(facts),
                       store->secret, SECRET_SIZE);
    char hex[2 * SIGNATURE_SIZE + 1];
    return arena_printf(arena, "%" PRId64 ".%s", expiry,
                        sodium_bin2hex(hex, sizeof hex, signature, sizeof signature));
}

static bool can_have(const struct client *client, const struct plan *plan)
{
    return plan->cookie > 0 && (is_granted(plan) || client->origin.known);
}

int64_t cookie_time_left(const struct store *store, const struct request *request,
                         const struct client *client, const struct plan *plan)
{
    if (!can_have(client, plan) || request_param(request, "HTTP_COOKIE") == nullptr)
        return 0;
    const char *value =
        cookie_as_sent(request, arena_printf(request->arena, "fcgilimit_%s", plan->name));
    if (value == nullptr)
        return 0;
    const int64_t expiry = strtoll(value, nullptr, 10);
    const char *right = signed_value(store, request->arena, client, plan, expiry);
    if (strlen(value) != strlen(right) || sodium_memcmp(value, right, strlen(right)) != 0)
        return 0;
    return max64(expiry * SECOND - clock_wall(), 0);
}

static const char *set_cookie(const struct store *store, const struct request *request,
                              const struct client *client, const struct plan *plan)
{
    const int64_t expiry = divide_up(clock_wall() + plan->cookie, SECOND);
    const char *https = request_param(request, "HTTPS");
    return arena_printf(
        request->arena, "fcgilimit_%s=%s; Max-Age=%" PRId64 "; Path=/; HttpOnly; SameSite=Lax%s",
        plan->name, signed_value(store, request->arena, client, plan, expiry),
        plan->cookie / SECOND, https != nullptr && !string_is(https, "off") ? "; Secure" : "");
}

struct visitor visitor_of_request(const struct config *, const struct store *, struct request *,
                                  const struct client *)
{
    return (struct visitor){};
}

static bool is_html(const struct response *response)
{
    const char *type = response_header(response, "Content-Type");
    return type != nullptr && (string_after(type, "text/html") != nullptr ||
                               string_after(type, "application/xhtml+xml") != nullptr);
}

struct cookies cookies_to_set(const struct config *config, const struct store *store,
                              const struct client *client, struct request *request,
                              const struct response *response)
{
    struct cookies cookies = {};
    for (size_t i = 0; i < config->plans.count; i++) {
        const struct plan *plan = &config->plans.items[i];
        if (!can_have(client, plan) || !request_runs(request, plan->program))
            continue;
        bool due = false;
        if (is_granted(plan)) {
            due = response != nullptr && response_passes_any(response, &plan->grant);
        } else if (client->key == nullptr && !client->exempt && (!response || is_html(response))) {
            /* Renewed halfway, so that most pages stay as cacheable as the app made them. */
            const int64_t left = cookie_time_left(store, request, client, plan);
            due = left < plan->cookie / 2;
            cookies.is_first = cookies.is_first || left == 0;
        }
        if (due)
            *ARENA_APPEND(request->arena, &cookies) = set_cookie(store, request, client, plan);
    }
    return cookies;
}
