/* `ban`, `unban` and `bans`. */
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "client/label.h"
#include "config/describe.h"
#include "config/value.h"
#include "limiter/account.h"
#include "report/lists.h"
#include "util/json.h"
#include "util/number.h"

/* An IPv6 address alone stands for its client's whole prefix. */
static bool read_network(const struct invocation *invocation, struct network *network)
{
    const char *text = invocation->arguments.items[0];
    if (!network_parse(text, network))
        return false;
    if (strchr(text, '/') == nullptr)
        *network =
            network_of_client(&network->first, (int)invocation->limiter.config->server.ipv6_prefix);
    return true;
}

int command_ban(struct invocation *invocation)
{
    struct manual_ban ban = {};
    if (!read_network(invocation, &ban.network))
        return fail(EX_USAGE, "\"%s\" is not an address or a range such as 192.0.2.0/24",
                    invocation->arguments.items[0]);
    const char *length = invocation->options[OPTION_FOR];
    int64_t duration = 0;
    if (length != nullptr && (value_duration(length, &duration) != nullptr || duration == 0))
        return fail(EX_USAGE, "--for %s: expected a time with its unit, such as 30min, 1h or 7d",
                    length);
    ban.until = duration > 0 ? clock_wall() + duration : 0;
    const int result = registry_ban(invocation->limiter.store->registry, &ban);
    if (result != SQLITE_OK)
        return fail_of_registry(invocation, result);
    printf("Banned %s %s%s.\n", label_network(&invocation->arena, ban.network),
           duration > 0 ? "for " : "until it is unbanned",
           duration > 0 ? describe_duration(&invocation->arena, duration) : "");
    return EX_OK;
}

/* Returns how many there were, or -1. */
static int lift_automatic_bans(struct invocation *invocation)
{
    const struct account_query query = {.client = invocation->arguments.items[0],
                                        .clear_bans = true};
    struct account account;
    if (!account_find(&invocation->limiter, &invocation->arena, &query, &account))
        return -1;
    int lifted = 0;
    for (size_t i = 0; i < account.entries.count; i++) {
        const struct account_entry *entry = &account.entries.items[i];
        if (entry->banned > 0)
            lifted += printf("Lifted the ban on %s from limit %s.\n", entry->quota.label.text,
                             entry->quota.limit->name) > 0;
    }
    return lifted;
}

int command_unban(struct invocation *invocation)
{
    struct registry *registry = invocation->limiter.store->registry;
    struct network network;
    const bool is_network = read_network(invocation, &network);
    const int result = is_network ? registry_unban(registry, &network) : SQLITE_NOTFOUND;
    if (result == SQLITE_OK)
        printf("Unbanned %s.\n", label_network(&invocation->arena, network));
    else if (result != SQLITE_NOTFOUND)
        return fail_of_registry(invocation, result);
    const int lifted = lift_automatic_bans(invocation);
    struct manual_ban other;
    if (is_network && registry_find_ban(registry, &network.first, &other))
        return fail(result == SQLITE_OK ? EX_OK : EX_DATAERR,
                    "the ban on %s still applies; unban that to lift it",
                    label_network(&invocation->arena, other.network));
    if (result == SQLITE_OK || lifted > 0)
        return EX_OK;
    return lifted < 0 ? fail_of_store(invocation)
                      : fail(EX_DATAERR, "%s is not banned", invocation->arguments.items[0]);
}

static void print_json(struct arena *arena, const struct manual_bans *manual,
                       const struct automatic_bans *automatic)
{
    struct json json = json_begin();
    json_open_array(&json, "manual");
    for (size_t i = 0; i < manual->count; i++) {
        json_open_object(&json, nullptr);
        json_string(&json, "network", label_network(arena, manual->items[i].network));
        if (manual->items[i].until != 0)
            json_integer(&json, "until", divide_up(manual->items[i].until, SECOND));
        json_close(&json);
    }
    json_close(&json);
    json_open_array(&json, "automatic");
    for (size_t i = 0; i < automatic->count; i++) {
        json_open_object(&json, nullptr);
        json_integer(&json, "until", divide_up(clock_wall() + automatic->items[i].left, SECOND));
        json_string(&json, "client", automatic->items[i].label);
        json_string(&json, "limit", automatic->items[i].limit);
        json_close(&json);
    }
    json_close(&json);
    json_print_line(&json);
}

int command_bans(struct invocation *invocation)
{
    struct store *store = invocation->limiter.store;
    struct automatic_bans automatic;
    const bool listed = bans_list(store, &invocation->arena, &automatic);
    const struct manual_bans manual = registry_bans(store->registry, &invocation->arena);
    if (invocation->options[OPTION_JSON] != nullptr) {
        print_json(&invocation->arena, &manual, &automatic);
    } else if (manual.count + automatic.count > 0) {
        const struct table table =
            bans_table(&invocation->limiter, &invocation->arena, &manual, &automatic, SIZE_MAX);
        table_print(&table);
    } else if (listed) {
        puts("Nobody is banned.");
    }
    if (automatic.count >= BANS_LISTED_MAX)
        log_line("only %d of the automatic bans are listed", BANS_LISTED_MAX);
    return listed ? EX_OK : fail_of_store(invocation);
}
