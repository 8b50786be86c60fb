#include "host/store_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <mntent.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "util/file.h"
#include "util/number.h"

enum { FUSE_MAGIC = 0x65735546 };

struct owner {
    uid_t user;
    gid_t group;
};

/* As far as the folder exists, so that its name stays the same once it has been made. */
static const char *resolve_links(struct arena *arena, const char *folder)
{
    char real[PATH_MAX];
    if (realpath(folder, real) != nullptr || strcmp(folder, "/") == 0)
        return arena_string(arena, folder[1] != '\0' ? real : folder);
    return path_resolve(arena, resolve_links(arena, path_folder(arena, folder)),
                        strrchr(folder, '/') + 1);
}

struct store_paths store_paths_of(struct arena *arena, const char *path)
{
    const char *folder = resolve_links(arena, path_folder(arena, path));
    const char *counters = path_resolve(arena, folder, strrchr(path, '/') + 1);
    const size_t size = strlen(counters);
    const bool suffixed = size > 3 && strcmp(counters + size - 3, ".db") == 0;
    const char *stem = arena_copy(arena, counters, suffixed ? size - 3 : size);
    struct stat status;
    const uid_t user = geteuid() == 0 && stat(folder, &status) == 0 ? status.st_uid : geteuid();
    return (struct store_paths){
        .folder = folder,
        .counters = counters,
        .log = arena_printf(arena, "%s-wal", counters),
        .index = arena_printf(arena, "%s-shm", counters),
        .registry = arena_printf(arena, "%s-keys.db", stem),
        .shared = arena_printf(arena, "%s-live2", stem), /* 2 is the format version */
        .stem = stem,
        .spare = arena_printf(arena, "/dev/shm/fcgilimit-live2-%u-%016" PRIx64, (unsigned)user,
                              hash_bytes(0, counters, size)),
        .spare_owner = user,
    };
}

/* FUSE can be anything, so it goes by the name that the mount gives itself. */
static bool is_local_fuse(const struct stat *folder)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    bool is_local = false;
    char line[PATH_MAX];
    for (struct mntent mount; mounts && !is_local && getmntent_r(mounts, &mount, line, PATH_MAX);) {
        struct stat root;
        is_local = (strcmp(mount.mnt_type, "fuseblk") == 0 || strstr(mount.mnt_type, "overlay")) &&
                   stat(mount.mnt_dir, &root) == 0 && root.st_dev == folder->st_dev;
    }
    if (mounts != nullptr)
        endmntent(mounts);
    return is_local;
}

bool store_paths_are_local(const struct store_paths *paths, struct text *problem)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } remote[] = {
        {0x00006969, "NFS"},    {0xff534d42, "SMB"},   {0xfe534d42, "SMB"},    {0x01021997, "9P"},
        {0x00c36400, "Ceph"},   {0x6b414653, "AFS"},   {0x5346414f, "AFS"},    {0x01161970, "GFS2"},
        {0x0bd00bd0, "Lustre"}, {0x7461636f, "OCFS2"}, {0x786f4256, "vboxsf"}, {FUSE_MAGIC, "FUSE"},
    };
    struct arena arena = {};
    const char *folder = paths->folder;
    struct stat status = {};
    while (stat(folder, &status) != 0 && strcmp(folder, "/") != 0)
        folder = path_folder(&arena, folder);
    struct statfs system;
    const uint32_t magic = statfs(folder, &system) == 0 ? (uint32_t)system.f_type : 0;
    arena_free(&arena);
    for (size_t i = 0; i < COUNT_OF(remote); i++) {
        if (magic != remote[i].magic || (magic == FUSE_MAGIC && is_local_fuse(&status)))
            continue;
        text_printf(problem,
                    "the store is on %s, which other machines may share; give it a path on a "
                    "local disk, and use redis to share rates",
                    remote[i].name);
        return false;
    }
    return true;
}

/* The user that web servers run as, or root if there is none. */
static struct owner web_user(void)
{
    static const char *const names[] = {"www-data", "apache", "http", "nginx", "lighttpd"};
    char buffer[1024];
    struct passwd entry;
    struct passwd *found = nullptr;
    for (size_t i = 0; i < COUNT_OF(names) && found == nullptr; i++)
        getpwnam_r(names[i], &entry, buffer, sizeof buffer, &found);
    return found != nullptr ? (struct owner){found->pw_uid, found->pw_gid} : (struct owner){0, 0};
}

/* A container may have no such user, and then root is the only worker. */
static bool is_given(int chown_result)
{
    return chown_result == 0 || errno == EINVAL;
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
    return is_given(lchown(folder, owner.user, owner.group));
}

bool store_paths_make_folder(const char *path)
{
    struct arena arena = {};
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
        ready = is_given(fchown(fd, owner.user, owner.group));
    }
    if (ready && (folder.st_mode & (S_IWGRP | S_IWOTH)) == S_IWGRP &&
        fchown(fd, (uid_t)-1, folder.st_gid) == 0)
        ready = fchmod(fd, 0660) == 0;
    close(fd);
    return ready;
}

/* Anyone can put a file in /dev/shm, so the spare is used only if nobody else could have. */
static int open_spare(const struct store_paths *paths, bool may_create)
{
    const int flags = O_RDWR | O_NOFOLLOW | O_CLOEXEC;
    int fd = may_create ? open(paths->spare, flags | O_CREAT | O_EXCL, 0600) : -1;
    if (fd >= 0 && fchown(fd, paths->spare_owner, (gid_t)-1) == 0)
        return fd;
    fd = fd >= 0 ? fd : open(paths->spare, flags);
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_uid == paths->spare_owner &&
                   status.st_nlink == 1 && (status.st_mode & ACCESSPERMS) == 0600))
        return fd;
    close(fd);
    return -1;
}

int store_paths_open(const struct store_paths *paths, const char *path, bool may_create)
{
    if (path == paths->spare)
        return open_spare(paths, may_create);
    const int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    const bool was_made =
        fd < 0 && errno == ENOENT && may_create && store_paths_make_file(paths, path);
    return was_made ? store_paths_open(paths, path, false) : fd;
}
