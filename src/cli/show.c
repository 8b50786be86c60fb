/* `show` and `reset`: the same look at a client, which `reset` also clears. */
#include <stdio.h>

#include "cli/command.h"
#include "client/label.h"
#include "config/describe.h"
#include "limiter/account.h"
#include "report/table.h"
#include "util/json.h"
#include "util/number.h"

static void add_row(struct table *table, const struct account_entry *entry)
{
    struct arena *arena = table->arena;
    const int64_t wait = entry->banned > 0 ? entry->banned : entry->retry;
    table_add(table, arena_printf(arena, "%s%s%s%s", entry->quota.limit->name,
                                  entry->quota.is_ceiling ? " (ceiling)" : "",
                                  entry->is_overflow ? " (overflow)" : "",
                                  entry->quota.limit->dry_run ? " (dry run)" : ""));
    table_add(table, entry->quota.label.text);
    table_add(table, entry->banned > 0
                         ? "-"
                         : describe_rate(arena, &entry->quota.rate, entry->quota.limit->unit));
    table_add(table, entry->banned > 0 ? "-" : describe_number(arena, entry->balance.used));
    table_add_number(table, entry->balance.remaining);
    const char *state = wait == 0 ? "allowed" : "refused";
    if (wait != 0 && wait != RETRY_NEVER)
        state = arena_printf(arena, "%s for %s", entry->banned > 0 ? "banned" : state,
                             describe_wait(arena, wait));
    table_add_toned(table, state, wait == 0 ? TONE_GOOD : TONE_BAD);
}

static void print_for_people(struct arena *arena, const struct account *account,
                             const char *manual_ban, bool cleared)
{
    struct table table = table_new(arena, "lllrrl",
                                   cleared ? "LIMIT|COUNTED AS|RATE|USED|LEFT|WAS"
                                           : "LIMIT|COUNTED AS|RATE|USED|LEFT|NOW");
    for (size_t i = 0; i < account->entries.count; i++)
        add_row(&table, &account->entries.items[i]);
    if (table_is_empty(&table)) {
        puts(cleared ? "Nothing to clear: this client has nothing counted against it."
                     : "This client has nothing counted against it.");
    } else {
        table_print(&table);
        puts(cleared ? "\nCleared."
                     : arena_printf(arena, "\nIt is in plan %s.", account->client.plan));
    }
    if (account->client.exempt)
        puts("It is exempt from all limits.");
    if (manual_ban != nullptr)
        print_toned(TONE_BAD,
                    arena_printf(arena, "It is banned by hand. To lift that: fcgilimit unban %s\n",
                                 manual_ban));
}

static void add_entry(struct json *json, const struct account_entry *entry)
{
    json_open_object(json, nullptr);
    json_string(json, "name", entry->quota.limit->name);
    json_boolean(json, "ceiling", entry->quota.is_ceiling);
    json_boolean(json, "overflow", entry->is_overflow);
    json_string(json, "client", entry->quota.label.text);
    if (entry->banned > 0) {
        json_integer(json, "banned_for", divide_up(entry->banned, SECOND));
    } else {
        json_integer(json, "used", entry->balance.used);
        json_integer(json, "remaining", entry->balance.remaining);
        if (entry->retry != RETRY_NEVER)
            json_integer(json, "retry_after", divide_up(entry->retry, SECOND));
    }
    json_close(json);
}

static void print_json(const struct account *account, const char *manual_ban)
{
    struct json json = json_begin();
    json_boolean(&json, "exempt", account->client.exempt);
    json_string(&json, "client", account->client.label);
    json_string(&json, "plan", account->client.plan);
    json_string(&json, "manual_ban", manual_ban);
    json_open_array(&json, "limits");
    for (size_t i = 0; i < account->entries.count; i++)
        add_entry(&json, &account->entries.items[i]);
    json_close(&json);
    json_print_line(&json);
}

static int look(struct invocation *invocation, const struct account_query *query)
{
    struct account account = {};
    if (!account_find(&invocation->limiter, &invocation->arena, query, &account))
        return fail_of_store(invocation);
    const struct origin *origin = &account.client.origin;
    struct manual_ban ban;
    const bool is_banned = origin->known && registry_find_ban(invocation->limiter.store->registry,
                                                              origin->candidates.items, &ban);
    const char *manual_ban = is_banned ? label_network(&invocation->arena, ban.network) : nullptr;
    if (invocation->options[OPTION_JSON] != nullptr)
        print_json(&account, manual_ban);
    else
        print_for_people(&invocation->arena, &account, manual_ban, query->clear_buckets);
    return EX_OK;
}

int command_show(struct invocation *invocation)
{
    return look(invocation, &(struct account_query){.client = invocation->arguments.items[0]});
}

int command_reset(struct invocation *invocation)
{
    const char *name = invocation->options[OPTION_LIMIT];
    const struct account_query query = {
        .client = invocation->arguments.items[0],
        .limit = name != nullptr ? find_limit(invocation, name) : nullptr,
        .clear_buckets = true,
        .clear_bans = true,
    };
    return name != nullptr && query.limit == nullptr ? EX_USAGE : look(invocation, &query);
}
