#include "report/lists.h"

#include "client/label.h"
#include "config/describe.h"
#include "report/overview.h"
#include "util/number.h"

struct table top_table(const struct limiter *limiter, struct arena *arena, struct top_list list,
                       const char *counted)
{
    struct table table =
        table_new(arena, "llrrl", arena_printf(arena, "CLIENT|LIMIT|%s|LAST SEEN|A PATH", counted));
    for (size_t i = 0; i < list.count; i++) {
        const struct top_client *client = &list.items[i];
        table_add(&table, client->label);
        table_add(&table, limit_by_name_id(limiter->config, client->limit)->name);
        table_add_number(&table, client->count);
        table_add(&table,
                  arena_printf(arena, "%s ago",
                               describe_wait(arena, max64(clock_wall() - client->seen, 0))));
        table_add(&table, arena_printf(arena, "%.60s", client->path));
    }
    return table;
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
        table_add(&table, until == 0
                              ? "never"
                              : arena_printf(arena, "in %s",
                                             describe_wait(arena, max64(until - clock_wall(), 0))));
    }
    for (size_t i = 0; i < min_size(automatic->count, most); i++) {
        const struct automatic_ban *ban = &automatic->items[i];
        const struct limit *limit = config_limit(limiter->config, ban->limit);
        const bool in_force = limit != NULL && !limit->dry_run && limit->ban.duration > 0;
        table_add(&table, ban->label);
        table_add(&table,
                  arena_printf(arena, "limit %s%s", ban->limit, in_force ? "" : " (not enforced)"));
        table_add(&table, arena_printf(arena, "in %s", describe_wait(arena, ban->left)));
    }
    return table;
}
