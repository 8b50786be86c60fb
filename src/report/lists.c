#include "report/lists.h"

#include "client/label.h"
#include "config/describe.h"
#include "util/number.h"

enum { TOP_IN_TABLE = 10, TOP_IN_JSON = 100 };

/* What each list counts. */
static const struct {
    const char *member;
    const char *titles;
} wordings[] = {
    [TOP_MOST_REFUSED] = {"refused", "CLIENT|LIMIT|REFUSED|LAST SEEN|A PATH"},
    [TOP_HEAVIEST] = {"requests", "CLIENT|LIMIT|REQUESTS|LAST SEEN|A PATH"},
};

/* nullptr if the config no longer has the client's limit. */
static const char *limit_name(const struct config *config, const struct top_client *client)
{
    for (size_t i = 0; i < config->limits.count; i++) {
        if (config->limits.items[i].host_id == client->limit)
            return config->limits.items[i].name;
    }
    return nullptr;
}

static struct top_list top_clients(const struct limiter *limiter, struct arena *arena,
                                   enum top_name which, size_t most)
{
    struct top_list list = top_list(host_top(limiter->store->host, which), arena, clock_wall());
    size_t kept = 0;
    for (size_t i = 0; i < list.count && kept < most; i++) {
        if (limit_name(limiter->config, &list.items[i]) != nullptr)
            list.items[kept++] = list.items[i];
    }
    list.count = kept;
    return list;
}

struct table top_table(const struct limiter *limiter, struct arena *arena, enum top_name which)
{
    const struct top_list list = top_clients(limiter, arena, which, TOP_IN_TABLE);
    struct table table = table_new(arena, "llrrl", wordings[which].titles);
    for (size_t i = 0; i < list.count; i++) {
        const struct top_client *client = &list.items[i];
        table_add(&table, client->label);
        table_add(&table, limit_name(limiter->config, client));
        table_add_number(&table, client->count);
        const int64_t age = max64(clock_wall() - client->seen, 0);
        table_add(&table, arena_printf(arena, "%s ago", describe_wait(arena, age)));
        table_add(&table, arena_printf(arena, "%.60s", client->path));
    }
    return table;
}

void top_json(const struct limiter *limiter, struct arena *arena, enum top_name which,
              struct json *json, const char *name)
{
    const struct top_list list = top_clients(limiter, arena, which, TOP_IN_JSON);
    json_open_array(json, name);
    for (size_t i = 0; i < list.count; i++) {
        const struct top_client *client = &list.items[i];
        json_open_object(json, nullptr);
        json_string(json, "limit", limit_name(limiter->config, client));
        json_string(json, "client", client->label);
        json_integer(json, wordings[which].member, client->count);
        json_integer(json, "last_seen", client->seen / SECOND);
        json_string(json, "path", client->path);
        json_close(json);
    }
    json_close(json);
}

struct table bans_table(const struct limiter *limiter, struct arena *arena,
                        const struct manual_bans *manual, const struct automatic_bans *automatic,
                        size_t most)
{
    struct table table = table_new(arena, "lll", "CLIENT|BANNED FROM|ENDS");
    for (size_t i = 0; i < min_size(manual->count, most); i++) {
        const int64_t until = manual->items[i].until;
        table_add(&table, label_network(arena, manual->items[i].network));
        table_add(&table, "everything, by hand");
        const char *left = describe_wait(arena, max64(until - clock_wall(), 0));
        table_add(&table, until == 0 ? "never" : arena_printf(arena, "in %s", left));
    }
    for (size_t i = 0; i < min_size(automatic->count, most); i++) {
        const struct automatic_ban *ban = &automatic->items[i];
        const struct limit *limit = config_limit(limiter->config, ban->limit);
        const bool in_force = limit != nullptr && !limit->dry_run && limit->ban.duration > 0;
        table_add(&table, ban->label);
        table_add(&table,
                  arena_printf(arena, "limit %s%s", ban->limit, in_force ? "" : " (not enforced)"));
        table_add(&table, arena_printf(arena, "in %s", describe_wait(arena, ban->left)));
    }
    return table;
}
