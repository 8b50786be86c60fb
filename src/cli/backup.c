#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/command.h"
#include "store/backup.h"
#include "util/file.h"

int command_backup(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    char *here = getcwd(NULL, 0);
    const struct store_paths from = store_paths_of(arena, invocation->limiter.config->store.path);
    const struct store_paths to = store_paths_of(
        arena, path_resolve(arena, here != NULL ? here : "/", invocation->arguments.items[0]));
    free(here);
    const char *problem = backup_store(arena, &from, &to);
    if (problem != NULL)
        return fail(EX_CANTCREAT, "no backup was made: %s", problem);
    printf("Wrote the counters to %s, and the keys and bans to %s.\n", to.counters, to.registry);
    return EX_OK;
}
