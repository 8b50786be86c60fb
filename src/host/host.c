/*
 * The memory is a mapped file in the store's folder, so whoever can reach the store can reach it,
 * from any container. While that file cannot be written, a spare one in /dev/shm stands in. Its
 * users never write to SQLite: whoever finds the folder working again takes their changes over.
 *
 * Every process that has a file mapped holds a shared flock on it. So one that can get an exclusive
 * flock is alone, after a reboot or a crash or a quiet night, and starts afresh what it must.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/layout.h"
#include "util/file.h"

static constexpr uint64_t MAGIC = UINT64_C(0x6663676c) << 32 | sizeof(struct shared);

enum attaching { ATTACH_OPENED, ATTACH_AGAIN, ATTACH_FAILED };

static void start_new(struct shared *shared)
{
    shared->stats.since = clock_wall();
    for (size_t i = 0; i < SECRET_SIZE; i++)
        shared->registry.secret[i] = (uint8_t)randombytes_random();
    table_start(&shared->table);
}

/* Much goes by the boot clock, and a crash leaves some of the file older than the rest. */
static void start_after_reboot(struct shared *shared)
{
    memset(shared->recent, 0, sizeof shared->recent);
    memset(&shared->lookups, 0, sizeof shared->lookups);
    memset(&shared->database, 0, sizeof shared->database);
    shared->health[TIER_SQLITE].failing_since = 0;
    table_clear(&shared->table);
}

static void start_alone(struct host *host)
{
    struct shared *shared = host->shared;
    char boot_id[BOOT_ID_SIZE];
    clock_boot_id(boot_id);
    if (shared->magic != MAGIC)
        start_new(shared);
    else if (memcmp(boot_id, shared->boot_id, BOOT_ID_SIZE) != 0)
        start_after_reboot(shared);
    memcpy(shared->boot_id, boot_id, BOOT_ID_SIZE);
    shared->magic = MAGIC;
    shared->seats.used = 0;
    shared->spool_use.used = 0;
    lock_release(&shared->table.lock);
    lock_release(&shared->database.writer);
    lock_release(&shared->seats.lock);
    lock_release(&shared->spool_use.lock);
    lock_release(&shared->lookups.lock);
    shared->database.generation = 0;
    shared->database.checkpoint_due = 0;
    /* Nobody has watched the database, so it may have been restored. */
    if (table_lock(&shared->table, &host->member, 0) && !table_has_changes(&shared->table)) {
        table_forget_committed(&shared->table);
        shared->database.clock_offset = 0;
    }
    table_unlock(&shared->table);
}

static uint64_t magic_of(int fd)
{
    uint64_t magic = 0;
    return pread(fd, &magic, sizeof magic, 0) == (ssize_t)sizeof magic ? magic : 0;
}

static bool is_whole(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_size == (off_t)sizeof(struct shared) &&
           magic_of(fd) == MAGIC;
}

/* On a full disk it is fatal to write to a mapping that needs new blocks, so none ever may. */
static bool make_blank(int fd)
{
    if (ftruncate(fd, 0) != 0)
        return false;
    int flags = 0;
    if (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0) /* for Btrfs; the others refuse it */
        ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
    const int error = posix_fallocate(fd, 0, sizeof(struct shared));
    if (error != 0 && ftruncate(fd, 0) == 0)
        errno = error;
    return error == 0;
}

static enum attaching attach(struct host *host)
{
    const int fd = host->member.fd;
    host->was_alone = flock(fd, LOCK_EX | LOCK_NB) == 0;
    if (!host->was_alone && flock(fd, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? ATTACH_AGAIN : ATTACH_FAILED;
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_nlink == 0)
        return ATTACH_AGAIN;
    host->identity = file_identity_of(&status);
    if (!is_whole(fd)) {
        if (!host->was_alone) {
            /* Those who have it mapped see that it has gone, and follow to the new one. */
            if (file_identity(host->path) == host->identity)
                unlink(host->path);
            return ATTACH_AGAIN;
        }
        if (!make_blank(fd))
            return ATTACH_FAILED;
    }
    void *memory = mmap(nullptr, sizeof(struct shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return ATTACH_FAILED;
    host->shared = memory;
    /* The tables are read here and there: reading ahead would only make them resident. */
    madvise(memory, sizeof(struct shared), MADV_RANDOM);
    if (!member_join(&host->member, &host->shared->tokens_drawn))
        return errno == EAGAIN ? ATTACH_AGAIN : ATTACH_FAILED;
    if (!host->was_alone)
        return ATTACH_OPENED;
    start_alone(host);
    return flock(fd, LOCK_SH | LOCK_NB) == 0 ? ATTACH_OPENED : ATTACH_AGAIN;
}

/* nullptr sets errno. */
static struct host *open_file(const struct store_paths *paths, const char *path, bool may_create,
                              int64_t patience)
{
    for (const int64_t deadline = clock_boot() + patience; clock_boot() <= deadline;) {
        const int fd = store_paths_open(paths, path, may_create);
        if (fd < 0)
            return nullptr;
        struct host *host = alloc_zeroed(1, sizeof *host);
        *host = (struct host){.member.fd = fd, .path = path};
        const enum attaching result = attach(host);
        if (result == ATTACH_OPENED)
            return host;
        const int error = errno;
        host_close(host);
        errno = error;
        if (result == ATTACH_FAILED)
            return nullptr;
        clock_sleep(1);
    }
    errno = ETIMEDOUT;
    return nullptr;
}

bool host_can_share(const struct store_paths *paths, struct text *problem)
{
    if (!store_paths_are_local(paths, problem))
        return false;
    const int fd = open(paths->shared, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == EROFS)
        text_printf(problem, "%s: %s", paths->shared, strerror(errno));
    if (fd < 0)
        return problem->size == 0;
    const uint64_t magic = magic_of(fd);
    const bool clashes =
        magic != MAGIC && magic >> 32 == MAGIC >> 32 && flock(fd, LOCK_EX | LOCK_NB) != 0;
    close(fd);
    if (clashes)
        text_put(problem, "another build of fcgilimit, with another layout in memory, is using the "
                          "store; stop it, or give this one a path of its own");
    return !clashes;
}

static struct host *open_in_folder(const struct store_paths *paths, int64_t patience,
                                   struct text *problem)
{
    if (!host_can_share(paths, problem))
        return nullptr;
    const bool has_folder = store_paths_make_folder(paths->counters);
    struct host *host = has_folder ? open_file(paths, paths->shared, true, patience) : nullptr;
    if (host == nullptr)
        text_printf(problem, "%s: %s", has_folder ? paths->shared : paths->folder, strerror(errno));
    return host;
}

struct host *host_open(const struct store_paths *paths, int64_t patience, bool is_command,
                       struct text *problem)
{
    struct host *spare = open_file(paths, paths->spare, false, patience);
    char reason[SHARED_STRING_SIZE];
    /* Root may be able to write where the workers cannot, and it is their state that it asks for.
     */
    if (spare != nullptr && is_command && !spare->was_alone &&
        shared_string_get(&spare->shared->health[TIER_SQLITE].problem, reason)) {
        text_put(problem, reason);
        return spare;
    }
    struct host *host = open_in_folder(paths, patience, problem);
    if (host != nullptr && spare != nullptr) {
        host_take_over(host, spare);
        unlink(spare->path);
        host_close(spare);
    }
    if (host != nullptr)
        return host;
    if (spare == nullptr && !is_command)
        spare = open_file(paths, paths->spare, true, patience);
    return spare != nullptr ? spare : host_open_private();
}

struct host *host_open_private(void)
{
    struct host *host = alloc_zeroed(1, sizeof *host);
    host->shared = mmap(nullptr, sizeof(struct shared), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (host->shared == MAP_FAILED)
        abort();
    host->member.fd = -1;
    member_join(&host->member, &host->shared->tokens_drawn);
    start_alone(host);
    return host;
}

struct host *host_keep(struct host *host)
{
    host->keepers++;
    return host;
}

void host_close(struct host *host)
{
    if (host->keepers-- > 0)
        return;
    if (host->shared != nullptr)
        munmap(host->shared, sizeof *host->shared);
    if (host->member.fd >= 0)
        close(host->member.fd);
    free(host);
}

/* Only opening it shows that ext4 has stopped writing after an error. */
static bool has_become_read_only(const char *path)
{
    const int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    return fd < 0 && errno != EMFILE && errno != ENFILE && errno != ENOMEM;
}

bool host_is_stale(const struct host *host)
{
    return host->path != nullptr &&
           (file_identity(host->path) != host->identity || !is_whole(host->member.fd) ||
            has_become_read_only(host->path));
}

bool host_is_intact(const struct host *host)
{
    return host->shared->magic == MAGIC;
}

/* Where both have counted, the record that lasts longer is the one with more usage. */
static void take_changes(struct host *host, struct record_table *from)
{
    struct record_table *table = host_table(host);
    const int64_t now = clock_boot() + host->shared->database.clock_offset;
    struct table_walk walk = table_walk(from);
    for (struct row row; table_next_change(&walk, &row) && table_lock(table, &host->member, SECOND);
         table_unlock(table)) {
        struct row own = {.id = row.id};
        if (!table_get(table, &own) || own.record.expires <= row.record.expires)
            table_change(table, &row, 1, now);
    }
    from->committed = walk.next;
}

void host_take_over(struct host *host, struct host *from)
{
    struct registry_state *registry = &host->shared->registry;
    if (from->identity == host->identity || (from->path != nullptr && !is_whole(from->member.fd)) ||
        !lock_take(&from->shared->database.writer, &from->member, SECOND))
        return;
    for (size_t i = 0; i < SECRET_SIZE && !registry->secret_is_stored; i++)
        registry->secret[i] = from->shared->registry.secret[i];
    atomic_compare_exchange_strong(&registry->first_config, &(uint64_t){},
                                   from->shared->registry.first_config);
    atomic_compare_exchange_strong(&host->shared->database.clock_offset, &(int64_t){},
                                   from->shared->database.clock_offset);
    take_changes(host, host_table(from));
    lock_release(&from->shared->database.writer);
}

uint64_t host_identity(const struct host *host)
{
    return host->identity;
}

bool host_was_alone(const struct host *host)
{
    return host->was_alone;
}

const struct member *host_member(const struct host *host)
{
    return &host->member;
}

struct record_table *host_table(struct host *host)
{
    return &host->shared->table;
}

struct seats *host_seats(struct host *host)
{
    return &host->shared->seats;
}

struct spool_use *host_spool_use(struct host *host)
{
    return &host->shared->spool_use;
}

struct stats *host_stats(struct host *host)
{
    return &host->shared->stats;
}

struct top *host_top(struct host *host, enum top_name name)
{
    return &host->shared->tops[name];
}

struct registry_state *host_registry(struct host *host)
{
    return &host->shared->registry;
}

struct database_state *host_database(struct host *host)
{
    return &host->shared->database;
}

struct health *host_health(struct host *host, enum tier_name tier)
{
    return &host->shared->health[tier];
}
