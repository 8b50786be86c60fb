#include "client/label.h"

#include <inttypes.h>
#include <string.h>

#include "request/cookies.h"
#include "request/form.h"

enum { NAME_SHOWN_MAX = 64, HASH_DIGITS = 16, NET_BITS_IPV4 = 24, NET_BITS_IPV6 = 48 };

#define LABEL_NO_VALUE "no-value"

const char *label_network(struct arena *arena, struct network network)
{
    char *text = arena_alloc(arena, NETWORK_TEXT_SIZE);
    network_format(&network, text);
    return text;
}

const char *label_net(struct arena *arena, const struct address *address)
{
    const int bits = address_is_ipv4(address) ? IPV4_OFFSET_BITS + NET_BITS_IPV4 : NET_BITS_IPV6;
    return label_network(arena, network_around(address, bits));
}

/* Cuts a label that is too long, and keeps it apart from others by a hash of the whole. */
static const char *shorten(const struct store *store, struct arena *arena, const char *label,
                           size_t most)
{
    if (strlen(label) <= most)
        return label;
    size_t kept = most - HASH_DIGITS - 1;
    while (kept > 0 && ((uint8_t)label[kept] & 0xc0) == 0x80) /* not within a character */
        kept--;
    return arena_printf(arena, "%.*s~%016" PRIx64, (int)kept, label, store_hash(store, label));
}

const char *label_name(const struct store *store, struct arena *arena, const char *prefix,
                       const char *name)
{
    struct text text = {};
    text_put(&text, prefix);
    text_printable(&text, name, " %+=\"~");
    return shorten(store, arena, text_keep(&text, arena), NAME_SHOWN_MAX);
}

const char *label_value(const struct store *store, struct arena *arena, const char *value)
{
    return arena_printf(arena, "hash:%016" PRIx64, store_hash(store, value));
}

const char *label_join(const struct store *store, struct arena *arena, const char *first,
                       const char *second)
{
    return shorten(store, arena, arena_printf(arena, "%s+%s", first, second), LABEL_MAX);
}

static const char *fingerprint(const struct store *store, const struct client *client,
                               const struct request *request)
{
    const char *agent = request_param(request, "HTTP_USER_AGENT");
    const char *language = request_param(request, "HTTP_ACCEPT_LANGUAGE");
    const char *both =
        arena_printf(request->arena, "%s\n%s", agent ? agent : "", language ? language : "");
    return label_join(store, request->arena, client->address,
                      label_value(store, request->arena, both));
}

static const char *typed_value(struct arena *arena, const struct client *client,
                               const struct per_part *part)
{
    if (part->kind == PER_PARAM)
        return field_fold(arena, client->typed);
    if (client->origin.known)
        return "";
    return part->kind == PER_COOKIE ? cookie_decode(arena, client->typed) : client->typed;
}

/* "" if there is none, and nullptr if it is in doubt. */
static const char *sent_value(struct request *request, const struct per_part *part)
{
    if (part->kind == PER_PARAM)
        return request_sole_value(request, part->name);
    if (part->kind == PER_COOKIE)
        return cookie_as_read(request, part->name);
    const char *value = request_param(request, part->name);
    return value != nullptr ? value : "";
}

static const char *label_part(const struct store *store, struct arena *arena,
                              const struct client *client, struct request *request,
                              const struct per_part *part)
{
    switch (part->kind) {
    case PER_CLIENT:
        return client->label;
    case PER_IP:
        return client->address;
    case PER_NET:
        return client->origin.known ? label_net(arena, client->origin.candidates.items)
                                    : client->address;
    case PER_USER:
        return client->user ? label_name(store, arena, "user:", client->user) : client->address;
    case PER_FINGERPRINT:
        return request != nullptr ? fingerprint(store, client, request) : client->address;
    default:
        break;
    }
    const char *value =
        request != nullptr ? sent_value(request, part) : typed_value(arena, client, part);
    if (value != nullptr && *value != '\0')
        return label_value(store, arena, value);
    return value == nullptr || part->kind == PER_PARAM ? LABEL_NO_VALUE : client->address;
}

static bool is_anyones(const struct per_part *part, const char *label)
{
    return part->kind == PER_NET || strcmp(label, LABEL_NO_VALUE) == 0 ||
           strcmp(label, LABEL_UNKNOWN) == 0;
}

/* Each plan that has a rate of its own is counted apart. */
static const char *label_all(struct arena *arena, const struct allowance *allowance)
{
    const bool is_apart = allowance->plan != nullptr && allowance->has_rate;
    return is_apart ? arena_printf(arena, "all:%s", allowance->plan) : "all";
}

struct label label_of(const struct store *store, struct arena *arena, const struct client *client,
                      struct request *request, const struct limit *limit)
{
    struct label label = {.is_shared = true};
    for (size_t i = 0; i < limit->per.count; i++) {
        const struct per_part *part = &limit->per.items[i];
        if (part->kind == PER_ALL) { /* which stands alone */
            label.text = label_all(arena, limit_allowance(limit, client->plan));
            break;
        }
        const char *text = label_part(store, arena, client, request, part);
        label.is_shared = label.is_shared && is_anyones(part, text);
        label.text = i == 0 ? text : label_join(store, arena, label.text, text);
    }
    label.hash = store_hash(store, label.text);
    return label;
}

struct label label_of_text(const struct store *store, const char *text)
{
    return (struct label){.text = text, .hash = store_hash(store, text)};
}
