/* The `key` commands. */
#include <sodium.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "registry/database.h"
#include "report/overview.h"
#include "report/table.h"
#include "util/json.h"

enum { RANDOM_BYTES = 20, SECRET_LENGTH_MAX = 4096 };

/* nullptr after saying what is wrong. */
static const char *find_plan(const struct invocation *invocation, const char *name)
{
    const char *plan = config_plan_name(invocation->limiter.config, name);
    if (plan == nullptr)
        fail(EX_USAGE,
             "the config names no plan \"%s\"; give a limit a line such as rate.%s = 1000/min",
             name, name);
    return plan;
}

static const char *new_secret(struct arena *arena)
{
    uint8_t bytes[RANDOM_BYTES];
    char hex[2 * RANDOM_BYTES + 1];
    randombytes_buf(bytes, sizeof bytes);
    return arena_printf(arena, "fl_%s", sodium_bin2hex(hex, sizeof hex, bytes, sizeof bytes));
}

/* nullptr unless standard input is one line of text that a header could carry. */
static const char *read_secret(struct arena *arena)
{
    char *input = arena_alloc(arena, SECRET_LENGTH_MAX + 2);
    const size_t size = fread(input, 1, SECRET_LENGTH_MAX + 1, stdin);
    if (size > SECRET_LENGTH_MAX || strlen(input) < size)
        return nullptr;
    const char *secret =
        string_trim(input + (string_after(input, "\xef\xbb\xbf") != nullptr ? 3 : 0));
    return *secret != '\0' && strpbrk(secret, "\r\n") == nullptr ? secret : nullptr;
}

int command_key_add(struct invocation *invocation)
{
    struct api_key key = {.name = invocation->arguments.items[0], .created = clock_wall()};
    if (invocation->options[OPTION_PLAN] == nullptr)
        return fail(EX_USAGE, "usage: fcgilimit key add NAME --plan PLAN [--stdin]");
    if (!name_is_valid(key.name))
        return fail(EX_USAGE, "a key's name has 1 to 32 letters, digits, \"-\", \"_\" or \".\"");
    if ((key.plan = find_plan(invocation, invocation->options[OPTION_PLAN])) == nullptr)
        return EX_USAGE;
    const bool given = invocation->options[OPTION_STDIN] != nullptr;
    const char *secret = given ? read_secret(&invocation->arena) : new_secret(&invocation->arena);
    if (secret == nullptr)
        return fail(EX_DATAERR, "expected one key on standard input, of up to 4,096 bytes");
    const int result = registry_add_key(invocation->limiter.store->registry, &key, secret);
    if (database_result_is(result, SQLITE_CONSTRAINT))
        return fail(EX_DATAERR, "there is a key called %s%s already", key.name,
                    given ? ", or one with that secret," : "");
    if (result != SQLITE_OK)
        return fail_of_registry(invocation, result);
    if (!given)
        puts(secret);
    return EX_OK;
}

static int status_of_change(const struct invocation *invocation, int result)
{
    if (result == SQLITE_NOTFOUND)
        return fail(EX_DATAERR, "there is no key called %s; see fcgilimit key list",
                    invocation->arguments.items[0]);
    return result == SQLITE_OK ? EX_OK : fail_of_registry(invocation, result);
}

int command_key_plan(struct invocation *invocation)
{
    const char *plan = find_plan(invocation, invocation->arguments.items[1]);
    if (plan == nullptr)
        return EX_USAGE;
    return status_of_change(invocation, registry_move_key(invocation->limiter.store->registry,
                                                          invocation->arguments.items[0], plan));
}

int command_key_revoke(struct invocation *invocation)
{
    return status_of_change(invocation, registry_revoke_key(invocation->limiter.store->registry,
                                                            invocation->arguments.items[0]));
}

static void print_json(const struct api_keys *keys)
{
    struct json json = json_begin();
    json_open_array(&json, "keys");
    for (size_t i = 0; i < keys->count; i++) {
        json_open_object(&json, nullptr);
        json_integer(&json, "created", keys->items[i].created / SECOND);
        json_string(&json, "name", keys->items[i].name);
        json_string(&json, "plan", keys->items[i].plan);
        json_close(&json);
    }
    json_close(&json);
    json_print_line(&json);
}

int command_key_list(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    const struct api_keys keys = registry_keys(invocation->limiter.store->registry, arena, nullptr);
    if (invocation->options[OPTION_JSON] != nullptr) {
        print_json(&keys);
        return EX_OK;
    }
    struct table table = table_new(arena, "lll", "NAME|PLAN|ADDED");
    for (size_t i = 0; i < keys.count; i++) {
        const struct api_key *key = &keys.items[i];
        const bool known = config_plan_name(invocation->limiter.config, key->plan) != nullptr;
        table_add(&table, key->name);
        table_add(&table,
                  known ? key->plan : arena_printf(arena, "%s (not in the config)", key->plan));
        table_add(&table, format_time(arena, key->created));
    }
    table_print(&table);
    return EX_OK;
}
