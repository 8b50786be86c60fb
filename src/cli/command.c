/* The failures that commands share, and the two commands that only hand over to another folder. */
#include "cli/command.h"

#include <errno.h>
#include <string.h>

#include "store/backup.h"
#include "util/file.h"
#include "worker/listener.h"
#include "worker/worker.h"

int fail_of_files(const struct invocation *invocation)
{
    const char *problem = invocation->limiter.store->problem.bytes;
    return fail(EX_CANTCREAT, "cannot open the store: %s%s", problem,
                strstr(problem, strerror(EACCES)) != nullptr ? "; try sudo" : "");
}

int fail_of_store(struct invocation *invocation)
{
    const struct store *store = invocation->limiter.store;
    const char *problem = store_problem(store, store->first_tier, &invocation->arena);
    return fail(EX_UNAVAILABLE, "the store failed: %s", problem != nullptr ? problem : "try again");
}

int fail_of_registry(const struct invocation *invocation, int result)
{
    const struct store *store = invocation->limiter.store;
    return fail(EX_IOERR, "%s: %s", store->paths.registry,
                registry_problem(store->registry, result));
}

const struct limit *find_limit(const struct invocation *invocation, const char *name)
{
    const struct config *config = invocation->limiter.config;
    const struct limit *limit = config_limit(config, name);
    if (limit != nullptr)
        return limit;
    struct text names = {};
    for (size_t i = 0; i < config->limits.count; i++)
        text_printf(&names, "%s%s", i > 0 ? ", " : "", config->limits.items[i].name);
    fail(EX_USAGE, "there is no limit \"%s\"; the config has: %s", name,
         names.size > 0 ? names.bytes : "none");
    text_free(&names);
    return nullptr;
}

int command_serve(struct invocation *invocation)
{
    const char *address = invocation->options[OPTION_LISTEN];
    if (address == nullptr && !listener_is_inherited())
        return fail(EX_USAGE, "usage: fcgilimit serve --listen SOCKET_PATH or 127.0.0.1:PORT");
    return worker_run(invocation->config_file, address);
}

int command_backup(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    const struct store_paths from = store_paths_of(arena, invocation->limiter.config->store.path);
    const struct store_paths to =
        store_paths_of(arena, path_absolute(arena, invocation->arguments.items[0]));
    const char *problem = backup_store(arena, &from, &to);
    if (problem != nullptr)
        return fail(EX_CANTCREAT, "no backup was made: %s", problem);
    printf("Wrote the counters to %s, and the keys and bans to %s.\n", to.counters, to.registry);
    return EX_OK;
}
