#include "host/store_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"

struct owner {
    uid_t user;
    gid_t group;
};

struct store_paths store_paths_of(struct arena *arena, const char *path)
{
    const char *folder = path_folder(arena, path);
    char *real = realpath(folder, NULL);
    if (real != NULL)
        folder = arena_string(arena, real);
    free(real);
    const char *counters = path_resolve(arena, folder, strrchr(path, '/') + 1);
    const size_t size = strlen(counters);
    const bool suffixed = size > 3 && strcmp(counters + size - 3, ".db") == 0;
    const char *stem = arena_copy(arena, counters, suffixed ? size - 3 : size);
    return (struct store_paths){
        .folder = folder,
        .counters = counters,
        .log = arena_printf(arena, "%s-wal", counters),
        .index = arena_printf(arena, "%s-shm", counters),
        .registry = arena_printf(arena, "%s-keys.db", stem),
        .shared = arena_printf(arena, "%s-live1", stem), /* 1 is the layout in shared.h */
        .stem = stem,
    };
}

/* The user that web servers run as, or root if there is none. */
static struct owner web_user(void)
{
    static const char *const names[] = {"www-data", "apache", "http", "nginx", "lighttpd"};
    char buffer[1024];
    struct passwd entry;
    struct passwd *found = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && found == NULL; i++)
        getpwnam_r(names[i], &entry, buffer, sizeof buffer, &found);
    return found != NULL ? (struct owner){found->pw_uid, found->pw_gid} : (struct owner){0, 0};
}

static bool make_folder(struct arena *arena, const char *folder, bool innermost)
{
    struct stat parent;
    if (stat(folder, &parent) == 0)
        return true;
    const char *above = path_folder(arena, folder);
    if (errno != ENOENT || !make_folder(arena, above, false) || stat(above, &parent) != 0)
        return false;
    if (mkdir(folder, innermost ? 0750 : 0755) != 0)
        return errno == EEXIST;
    if (geteuid() != 0 || (parent.st_uid == 0 && !innermost))
        return true;
    const struct owner owner =
        parent.st_uid != 0 ? (struct owner){parent.st_uid, parent.st_gid} : web_user();
    return lchown(folder, owner.user, owner.group) == 0;
}

bool store_paths_make_folder(const char *path)
{
    struct arena arena = {0};
    const bool made = make_folder(&arena, path_folder(&arena, path), true);
    const int error = errno;
    arena_free(&arena);
    errno = error;
    return made;
}

/* Whom root should give a new file to, so that it does not lock the workers out. */
static struct owner workers_of(const struct store_paths *paths, const struct stat *folder)
{
    struct stat sibling;
    if (folder->st_uid != 0 || (folder->st_mode & S_IWOTH) == 0)
        return (struct owner){folder->st_uid, folder->st_gid};
    if (lstat(paths->shared, &sibling) == 0 && sibling.st_uid != 0)
        return (struct owner){sibling.st_uid, sibling.st_gid};
    return web_user();
}

bool store_paths_make_file(const struct store_paths *paths, const char *path)
{
    /* Never opens a file that exists: closing it would drop the locks that SQLite has on it. */
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == EEXIST;
    struct stat folder;
    bool ready = stat(paths->folder, &folder) == 0;
    if (ready && geteuid() == 0) {
        const struct owner owner = workers_of(paths, &folder);
        ready = fchown(fd, owner.user, owner.group) == 0;
    }
    if (ready && (folder.st_mode & (S_IWGRP | S_IWOTH)) == S_IWGRP &&
        fchown(fd, (uid_t)-1, folder.st_gid) == 0)
        ready = fchmod(fd, 0660) == 0;
    close(fd);
    return ready;
}
