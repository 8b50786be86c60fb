#include "cli/command.h"

#include <errno.h>
#include <string.h>

int fail_of_files(const struct invocation *invocation)
{
    const char *problem = invocation->limiter.store->problem.bytes;
    return fail(EX_CANTCREAT, "cannot open the store: %s%s", problem,
                strstr(problem, strerror(EACCES)) != NULL ? "; try sudo" : "");
}

int fail_of_store(struct invocation *invocation)
{
    const struct store *store = invocation->limiter.store;
    const char *problem = store_problem(store, store->first_tier, &invocation->arena);
    return fail(EX_UNAVAILABLE, "the store failed: %s", problem != NULL ? problem : "try again");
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
    if (limit != NULL)
        return limit;
    struct text names = {0};
    for (size_t i = 0; i < config->limits.count; i++)
        text_printf(&names, "%s%s", i > 0 ? ", " : "", config->limits.items[i].name);
    fail(EX_USAGE, "there is no limit \"%s\"; the config has: %s", name,
         names.size > 0 ? names.bytes : "none");
    text_free(&names);
    return NULL;
}
