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
static const char *shorten(const struct limiter *limiter, struct arena *arena, const char *label,
                           size_t most)
{
    if (strlen(label) <= most)
        return label;
    size_t kept = most - HASH_DIGITS - 1;
    while (kept > 0 && ((uint8_t)label[kept] & 0xc0) == 0x80) /* not within a character */
        kept--;
    return arena_printf(arena, "%.*s~%016" PRIx64, (int)kept, label,
                        store_hash(limiter->store, label));
}

const char *label_name(const struct limiter *limiter, struct arena *arena, const char *prefix,
                       const char *name)
{
    struct text text = {0};
    text_put(&text, prefix);
    text_printable(&text, name, " %+=\"~");
    return shorten(limiter, arena, text_keep(&text, arena), NAME_SHOWN_MAX);
}

const char *label_value(const struct limiter *limiter, struct arena *arena, const char *value)
{

    return arena_printf(arena, "hash:%016" PRIx64, store_hash(limiter->store, value));
}

static const char *label_lane(struct arena *arena, const struct allowance *allowance)
{
    const bool own_lane = allowance->plan != NULL && allowance->has_rate;
    return own_lane ? arena_printf(arena, "all:%s", allowance->plan) : "all";
}

const char *label_join(const struct limiter *limiter, struct arena *arena, const char *first,
                       const char *second)
{
    return shorten(limiter, arena, arena_printf(arena, "%s+%s", first, second), LABEL_MAX);
}

static const char *fingerprint(const struct decision *decision, const struct request *request)
{
    const char *agent = request_param(request, "HTTP_USER_AGENT");
    const char *language = request_param(request, "HTTP_ACCEPT_LANGUAGE");
    const char *both =
        arena_printf(decision->arena, "%s\n%s", agent ? agent : "", language ? language : "");
    return label_join(decision->limiter, decision->arena, decision->client.address,
                      label_value(decision->limiter, decision->arena, both));
}

static const char *typed_value(const struct decision *decision, const struct per_part *part)
{
    const struct client *client = &decision->client;
    if (part->kind == PER_PARAM)
        return field_fold(decision->arena, client->typed);
    if (client->origin.known)
        return "";
    return part->kind == PER_COOKIE ? cookie_decode(decision->arena, client->typed) : client->typed;
}

/* "" if there is none, and NULL if it is in doubt. */
static const char *sent_value(struct request *request, const struct per_part *part)
{
    if (part->kind == PER_PARAM)
        return request_sole_value(request, part->name);
    if (part->kind == PER_COOKIE)
        return cookie_as_read(request, part->name);
    const char *value = request_param(request, part->name);
    return value != NULL ? value : "";
}

static const char *label_part(const struct decision *decision, struct request *request,
                              const struct limit *limit, const struct per_part *part)
{
    const struct client *client = &decision->client;
    switch (part->kind) {
    case PER_CLIENT:
        return client->label;
    case PER_IP:
        return client->address;
    case PER_NET:
        return client->origin.known ? label_net(decision->arena, client->origin.candidates.items)
                                    : client->address;
    case PER_USER:
        return client->user ? label_name(decision->limiter, decision->arena, "user:", client->user)
                            : client->address;
    case PER_FINGERPRINT:
        return request != NULL ? fingerprint(decision, request) : client->address;
    case PER_ALL:
        return label_lane(decision->arena, limit_allowance(limit, client->plan));
    default:
        break;
    }
    const char *value = request != NULL ? sent_value(request, part) : typed_value(decision, part);
    if (value != NULL && *value != '\0')
        return label_value(decision->limiter, decision->arena, value);
    return value == NULL || part->kind == PER_PARAM ? LABEL_NO_VALUE : client->address;
}

static bool is_anyones(const struct per_part *part, const char *label)
{
    return part->kind == PER_ALL || part->kind == PER_NET || strcmp(label, LABEL_NO_VALUE) == 0 ||
           strcmp(label, LABEL_UNKNOWN) == 0;
}

void label_charge(const struct decision *decision, struct request *request, struct charge *charge)
{
    const struct per *per = &charge->limit->per;
    charge->role = ROLE_SHARED;
    for (size_t i = 0; i < per->count; i++) {
        const char *label = label_part(decision, request, charge->limit, &per->items[i]);
        if (!is_anyones(&per->items[i], label))
            charge->role = ROLE_OWN;
        charge->label =
            i == 0 ? label : label_join(decision->limiter, decision->arena, charge->label, label);
    }
    charge->label_hash = store_hash(decision->limiter->store, charge->label);
}
