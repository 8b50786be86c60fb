#include "store/backup.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "registry/database.h"
#include "util/file.h"
#include "util/text.h"

enum { PATIENCE = 10000 };

/* It only reads, so it needs no writer lock and holds up no request. */
static const char *copy(struct arena *arena, const char *source, char *draft)
{
    const int fd = mkstemp(draft);
    if (fd < 0)
        return arena_printf(arena, "%s: %s", path_folder(arena, draft), strerror(errno));
    close(fd);
    sqlite3 *from = nullptr;
    sqlite3 *to = nullptr;
    int result =
        sqlite3_open_v2(source, &from, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOFOLLOW, nullptr);
    const char *problem = arena_printf(arena, "%s: %s", source, database_problem(from, result));
    if (result == SQLITE_OK) {
        sqlite3_busy_timeout(from, PATIENCE);
        sqlite3_open_v2(draft, &to, SQLITE_OPEN_READWRITE, nullptr);
        result = database_copy(from, to);
        problem = arena_printf(arena, "copying %s: %s", source, database_problem(to, result));
    }
    sqlite3_close(to);
    sqlite3_close(from);
    return result == SQLITE_OK ? nullptr : problem;
}

const char *backup_store(struct arena *arena, const struct store_paths *from,
                         const struct store_paths *to)
{
    struct stat status;
    if (stat(to->counters, &status) == 0 && !S_ISREG(status.st_mode))
        return arena_printf(arena, "%s is not a file; give a name such as backup.db", to->counters);
    const bool is_live = file_identity(to->shared) != 0 || file_identity(to->log) != 0;
    if (is_live ||
        string_after(to->counters, arena_printf(arena, "%s-keys.", from->stem)) != nullptr ||
        string_after(to->counters, from->counters) != nullptr ||
        strcmp(to->counters, from->shared) == 0)
        return arena_printf(arena, "%s belongs to a store that is or was in use", to->counters);

    char *counters = arena_printf(arena, "%s.XXXXXX", to->counters);
    char *registry = arena_printf(arena, "%s.XXXXXX", to->registry);
    const char *problem = copy(arena, from->registry, registry);
    if (problem == nullptr)
        problem = copy(arena, from->counters, counters);
    if (problem == nullptr &&
        (rename(registry, to->registry) != 0 || rename(counters, to->counters) != 0))
        problem = arena_printf(arena, "%s: %s", to->counters, strerror(errno));
    unlink(counters);
    unlink(registry);
    return problem;
}
