#include "client/cookie.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "request/cookies.h"
#include "util/number.h"

enum { SIGNATURE_SIZE = 16, SIGNATURE_DIGITS = 2 * SIGNATURE_SIZE };

static constexpr int64_t VISITOR_LIFETIME = 30 * DAY;
static constexpr int64_t TICKET_LIFETIME = HOUR;
/* Time enough to follow a redirect. */
static constexpr int64_t COOKIELESS_PASS_LIFETIME = 10 * SECOND;
static constexpr int64_t RELOADS_LIFETIME = 10 * MINUTE;

/* What a signature is good for: one `use` of a value, and only by or for `holder`. */
struct seal {
    const struct store *store;
    struct arena *arena;
    const char *use;
    const char *holder;
};

static const char *sealed(struct seal seal, const char *numbers)
{
    const char *facts = arena_printf(seal.arena, "%s %s %s", seal.use, numbers, seal.holder);
    uint8_t signature[SIGNATURE_SIZE];
    crypto_generichash(signature, sizeof signature, (const uint8_t *)facts, strlen(facts),
                       seal.store->secret, SECRET_SIZE);
    char hex[SIGNATURE_DIGITS + 1];
    return arena_printf(seal.arena, "%s.%s", numbers,
                        sodium_bin2hex(hex, sizeof hex, signature, sizeof signature));
}

/* `value` may be nullptr. */
static bool is_sealed(struct seal seal, const char *value)
{
    const size_t size = value != nullptr ? strlen(value) : 0;
    if (size <= SIGNATURE_DIGITS || !string_consists_of(value, DIGITS "abcdef."))
        return false;
    const char *numbers = arena_copy(seal.arena, value, size - SIGNATURE_DIGITS - 1);
    return sodium_memcmp(value, sealed(seal, numbers), size) == 0;
}

static const char *set_cookie(const struct request *request, const char *name, const char *value,
                              int64_t lifetime)
{
    const char *https = request_param(request, "HTTPS");
    return arena_printf(
        request->arena, "%s=%s; Max-Age=%" PRId64 "; Path=/; HttpOnly; SameSite=Lax%s", name, value,
        lifetime / SECOND, https != nullptr && !string_is(https, "off") ? "; Secure" : "");
}

static bool is_granted(const struct plan *plan)
{
    return plan->grant.count > 0;
}

static struct seal plan_seal(const struct store *store, struct arena *arena,
                             const struct client *client, const struct plan *plan)
{
    return (struct seal){store, arena, arena_printf(arena, "cookie %s", plan->name),
                         is_granted(plan) ? "granted" : client->address};
}

static const char *plan_cookie_name(struct arena *arena, const struct plan *plan)
{
    return arena_printf(arena, COOKIE_PLAN "%s", plan->name);
}

static const char *plan_cookie_sent(const struct request *request, const struct plan *plan)
{
    return request_param(request, "HTTP_COOKIE") != nullptr
               ? cookie_as_sent(request, plan_cookie_name(request->arena, plan))
               : nullptr;
}

/* From a value that starts with a time in seconds. Negative once that has passed. */
static int64_t time_until(const char *value)
{
    return min64(max64(strtoll(value, nullptr, 10), 0), UINT32_MAX * 4LL) * SECOND - clock_wall();
}

static bool can_have(const struct client *client, const struct plan *plan)
{
    return plan->cookie > 0 && (is_granted(plan) || client->origin.known);
}

int64_t cookie_time_left(const struct store *store, const struct request *request,
                         const struct client *client, const struct plan *plan)
{
    const char *value = can_have(client, plan) ? plan_cookie_sent(request, plan) : nullptr;
    if (value == nullptr || !is_sealed(plan_seal(store, request->arena, client, plan), value))
        return 0;
    return max64(time_until(value), 0);
}

int64_t cookie_claimed_age(const struct request *request, const struct plan *plan)
{
    const char *value = plan_cookie_sent(request, plan);
    return value != nullptr ? max64(plan->cookie - time_until(value), 0) : -1;
}

static bool is_for_the_asking(const struct client *client, const struct plan *plan)
{
    return !is_granted(plan) && client->key == nullptr && !client->exempt;
}

const struct plan *cookie_plan_on_offer(const struct config *config, const struct client *client,
                                        struct request *request)
{
    for (size_t i = 0; i < config->plans.count; i++) {
        const struct plan *plan = &config->plans.items[i];
        if (strcmp(plan->name, client->plan) == 0)
            break;
        if (can_have(client, plan) && is_for_the_asking(client, plan) &&
            request_runs(request, plan->program))
            return plan;
    }
    return nullptr;
}

static const char *plan_cookie(const struct store *store, const struct request *request,
                               const struct client *client, const struct plan *plan)
{
    struct arena *arena = request->arena;
    const char *expiry =
        arena_printf(arena, "%" PRId64, divide_up(clock_wall() + plan->cookie, SECOND));
    return set_cookie(request, plan_cookie_name(arena, plan),
                      sealed(plan_seal(store, arena, client, plan), expiry), plan->cookie);
}

static bool is_html(const struct response *response)
{
    const char *type = response_header(response, "Content-Type");
    return type != nullptr && (string_after(type, "text/html") != nullptr ||
                               string_after(type, "application/xhtml+xml") != nullptr);
}

struct strings cookies_to_set(const struct config *config, const struct store *store,
                              const struct client *client, struct request *request,
                              const struct response *response)
{
    struct strings cookies = {};
    for (size_t i = 0; i < config->plans.count; i++) {
        const struct plan *plan = &config->plans.items[i];
        if (!can_have(client, plan) || !request_runs(request, plan->program))
            continue;
        bool due = false;
        if (is_granted(plan)) {
            due = response != nullptr && response_passes_any(response, &plan->grant);
        } else if (is_for_the_asking(client, plan) && (!response || is_html(response))) {
            /* Renewed halfway, so that most pages stay as cacheable as the app made them. */
            due = cookie_time_left(store, request, client, plan) < plan->cookie / 2;
        }
        if (due)
            *ARENA_APPEND(request->arena, &cookies) = plan_cookie(store, request, client, plan);
    }
    return cookies;
}

/* What either of a visitor's cookies holds. All zeros if there is no true one. */
struct badge {
    uint64_t id;
    int64_t since;
    int64_t renewed;
};

static struct badge badge_sent(const struct store *store, const struct request *request,
                               const char *name)
{
    const char *value = cookie_as_sent(request, name);
    if (!is_sealed((struct seal){store, request->arena, name, "anyone"}, value))
        return (struct badge){};
    char *rest = nullptr;
    struct badge badge = {.id = strtoull(value, &rest, 16)};
    badge.since = strtoll(rest + 1, &rest, 16);
    badge.renewed = strtoll(rest + 1, nullptr, 16);
    return clock_wall() - badge.renewed < VISITOR_LIFETIME ? badge : (struct badge){};
}

static const char *badge_cookie(const struct store *store, const struct request *request,
                                const char *name, uint64_t id, int64_t since)
{
    const char *numbers = arena_printf(request->arena, "%" PRIx64 ".%" PRIx64 ".%" PRIx64, id,
                                       (uint64_t)since, (uint64_t)clock_wall());
    const struct seal seal = {store, request->arena, name, "anyone"};
    return set_cookie(request, name, sealed(seal, numbers), VISITOR_LIFETIME);
}

static struct visitor visitor_in_cookies(const struct store *store, const struct request *request)
{
    const struct badge pass = badge_sent(store, request, COOKIE_PASS);
    const struct badge badge = pass.id != 0 ? pass : badge_sent(store, request, COOKIE_VISITOR);
    return (struct visitor){.id = badge.id, .since = badge.since, .has_pressed = pass.id != 0};
}

/* One kind of browser at one URL. It leaves out the address, which may change with each request. */
static uint64_t visit_id(const struct store *store, const struct request *request)
{
    const char *agent = request_param(request, "HTTP_USER_AGENT");
    return hash_pair(store_hash(store, request_target(request)),
                     store_hash(store, agent != nullptr ? agent : ""));
}

int64_t cookieless_reloads(const struct store *store, const struct request *request)
{
    return recent_count(store->host, RECENT_RELOADS, visit_id(store, request), clock_boot(),
                        RELOADS_LIFETIME);
}

struct visitor visitor_of_request(const struct config *config, const struct store *store,
                                  struct request *request, const struct client *client)
{
    const char *cookies = request_param(request, "HTTP_COOKIE");
    const bool has_ours = cookies != nullptr && strstr(cookies, COOKIE_VISITOR) != nullptr;
    const struct visitor visitor = has_ours && config->server.waiting_page
                                       ? visitor_in_cookies(store, request)
                                       : (struct visitor){};
    if (visitor.id != 0 || (has_ours && client->standing == STANDING_COOKIE))
        recent_forget(store->host, RECENT_RELOADS, visit_id(store, request));
    if (visitor.id != 0 || !request_wants_page(request) ||
        !recent_have(store->host, RECENT_PASSES, visit_id(store, request), clock_boot()))
        return visitor;
    return (struct visitor){
        .id = store_hash(store, client->address) | 1, .since = clock_wall(), .has_pressed = true};
}

int64_t visitor_time_waiting(const struct store *store, const struct request *request)
{
    const struct badge pass = badge_sent(store, request, COOKIE_PASS);
    const struct badge badge = badge_sent(store, request, COOKIE_VISITOR);
    if (pass.id != 0 && pass.renewed >= badge.renewed)
        return INT64_MAX;
    return badge.id != 0 ? max64(clock_wall() - badge.renewed, 0) : -1;
}

const char *visitor_cookie(const struct store *store, const struct request *request)
{
    struct visitor visitor = visitor_in_cookies(store, request);
    while (visitor.id == 0) {
        randombytes_buf(&visitor.id, sizeof visitor.id);
        visitor.since = clock_wall();
    }
    return badge_cookie(store, request, COOKIE_VISITOR, visitor.id, visitor.since);
}

static struct seal ticket_seal(const struct store *store, const struct request *request)
{
    return (struct seal){store, request->arena, "ticket", request_target(request)};
}

const char *visitor_ticket(const struct store *store, const struct request *request)
{
    return sealed(ticket_seal(store, request),
                  arena_printf(request->arena, "%0*" PRId64, TICKET_SIZE - SIGNATURE_DIGITS - 1,
                               (clock_wall() + TICKET_LIFETIME) / SECOND));
}

/* A form on another site sends no cookie, and so can neither get a pass nor replace one. */
const char *visitor_press(const struct store *store, const struct request *request,
                          const char *ticket)
{
    const struct visitor visitor = visitor_in_cookies(store, request);
    if (visitor.id != 0)
        return badge_cookie(store, request, COOKIE_PASS, visitor.id,
                            visitor.has_pressed ? visitor.since : clock_wall());
    if (is_sealed(ticket_seal(store, request), ticket) && time_until(ticket) > 0) {
        const uint64_t visit = visit_id(store, request);
        recent_forget(store->host, RECENT_PASSES, visit);
        recent_count(store->host, RECENT_PASSES, visit, clock_boot(), COOKIELESS_PASS_LIFETIME);
    }
    return nullptr;
}
