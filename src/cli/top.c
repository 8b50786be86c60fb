#include <stdio.h>

#include "cli/command.h"
#include "report/json.h"
#include "report/lists.h"
#include "report/overview.h"

enum { SHOWN = 10, IN_JSON = 100 };

static void add_list(struct text *out, const struct config *config, struct top_list list,
                     const char *counted)
{
    for (size_t i = 0; i < list.count; i++) {
        const struct top_client *client = &list.items[i];
        text_printf(out, "%s{\"limit\": \"%s\"", json_comma(i),
                    limit_by_name_id(config, client->limit)->name);
        json_member(out, "client", client->label);
        json_number(out, counted, client->count);
        json_number(out, "last_seen", client->seen / SECOND);
        json_member(out, "path", client->path);
        text_put(out, "}");
    }
}

static void print_list(const char *title, struct table table)
{
    puts(title);
    if (table_is_empty(&table))
        puts("Nobody.");
    else
        table_print(&table);
}

int command_top(struct invocation *invocation)
{
    const struct limiter *limiter = &invocation->limiter;
    struct arena *arena = &invocation->arena;
    const bool json = invocation->options[OPTION_JSON] != NULL;
    struct host *host = limiter->store->host;
    const struct top_list refused =
        top_of(limiter, host_top(host, TOP_MOST_REFUSED), arena, json ? IN_JSON : SHOWN);
    const struct top_list heaviest =
        top_of(limiter, host_top(host, TOP_HEAVIEST), arena, json ? IN_JSON : SHOWN);
    if (!json) {
        print_list("Most refused, of the clients seen in the last day:",
                   top_table(limiter, arena, refused, "REFUSED"));
        print_list("\nHeaviest:", top_table(limiter, arena, heaviest, "REQUESTS"));
        return EX_OK;
    }
    struct text out = {0};
    text_put(&out, "{\"most_refused\": [");
    add_list(&out, limiter->config, refused, "refused");
    text_put(&out, "], \"heaviest\": [");
    add_list(&out, limiter->config, heaviest, "requests");
    json_print(&out, "]}");
    return EX_OK;
}
