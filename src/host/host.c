#include "host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/number.h"

#define MAGIC (UINT64_C(0x6663676c) << 32 | sizeof(struct host))

enum attempt { ATTEMPT_OPENED, ATTEMPT_AGAIN, ATTEMPT_FAILED };

static void start_afresh(struct host *shared)
{
    char boot_id[BOOT_ID_SIZE];
    clock_boot_id(boot_id);
    const bool rebooted = memcmp(boot_id, shared->boot_id, BOOT_ID_SIZE) != 0;
    struct notes *const tables[] = {&shared->refusals, &shared->logged, &shared->asked,
                                    &shared->reloads};
    /* Notes go by the boot clock, and a crash may have lost commits that the census counted. */
    if (rebooted && shared->magic == MAGIC) {
        for (size_t i = 0; i < COUNT_OF(tables); i++)
            memset(tables[i], 0, sizeof *tables[i]);
        memset(&shared->counters, 0, sizeof shared->counters);
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        robust_init(&tables[i]->lock);
    fair_init(&shared->writer);
    robust_init(&shared->seats.lock);
    shared->seats.ready = 0;
    shared->counters.generation = 0;
    shared->counters.checkpoint_due = 0;
    if (shared->magic != MAGIC)
        shared->stats.since = clock_wall();
    memcpy(shared->boot_id, boot_id, BOOT_ID_SIZE);
    shared->magic = MAGIC;
}

static bool is_whole(int fd)
{
    struct stat status;
    uint64_t magic = 0;
    return fstat(fd, &status) == 0 && status.st_size == (off_t)sizeof(struct host) &&
           pread(fd, &magic, sizeof magic, 0) == (ssize_t)sizeof magic && magic == MAGIC;
}

/* The space is reserved now, since on a full disk a write to a hole in a mapping is fatal. */
static bool make_blank(int fd)
{
    return ftruncate(fd, 0) == 0 && (errno = posix_fallocate(fd, 0, sizeof(struct host))) == 0;
}

static enum attempt attach(const struct store_paths *paths, struct mapping *mapping)
{
    const int fd = mapping->fd;
    mapping->was_alone = flock(fd, LOCK_EX | LOCK_NB) == 0;
    if (!mapping->was_alone && flock(fd, LOCK_SH | LOCK_NB) != 0)
        return ATTEMPT_AGAIN;
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_nlink == 0)
        return ATTEMPT_AGAIN;
    mapping->identity = file_identity_of(&status);
    if (!is_whole(fd)) {
        if (!mapping->was_alone) {
            /* Those who have it mapped see that it has gone, and follow to the new one. */
            if (file_identity(paths->shared) == mapping->identity)
                unlink(paths->shared);
            return ATTEMPT_AGAIN;
        }
        if (!make_blank(fd))
            return ATTEMPT_FAILED;
    }
    void *page = mmap(NULL, sizeof(struct host), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return ATTEMPT_FAILED;
    mapping->shared = page;
    /* The tables are read here and there: reading ahead would only make them resident. */
    madvise(page, sizeof(struct host), MADV_RANDOM);
    if (!mapping->was_alone)
        return ATTEMPT_OPENED;
    start_afresh(mapping->shared);
    return flock(fd, LOCK_SH | LOCK_NB) == 0 ? ATTEMPT_OPENED : ATTEMPT_AGAIN;
}

bool shared_open(const struct store_paths *paths, int64_t patience, struct mapping *mapping)
{
    for (const int64_t deadline = clock_boot() + patience; clock_boot() <= deadline;) {
        *mapping = (struct mapping){.fd = -1};
        if (!store_paths_make_file(paths, paths->shared))
            return false;
        mapping->fd = open(paths->shared, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
        if (mapping->fd < 0 && errno != ENOENT)
            return false;
        const enum attempt attempt = mapping->fd < 0 ? ATTEMPT_AGAIN : attach(paths, mapping);
        if (attempt == ATTEMPT_OPENED)
            return true;
        const int error = errno;
        shared_close(mapping);
        errno = error;
        if (attempt == ATTEMPT_FAILED)
            return false;
        clock_sleep(1);
    }
    errno = ETIMEDOUT;
    return false;
}

void shared_open_private(struct mapping *mapping)
{
    void *page =
        mmap(NULL, sizeof(struct host), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        abort();
    *mapping = (struct mapping){.shared = page, .fd = -1};
    start_afresh(mapping->shared);
}

bool shared_is_stale(const struct store_paths *paths, const struct mapping *mapping)
{
    return mapping->fd < 0 || file_identity(paths->shared) != mapping->identity ||
           !is_whole(mapping->fd);
}

void shared_close(struct mapping *mapping)
{
    if (mapping->shared != NULL)
        munmap(mapping->shared, sizeof *mapping->shared);
    if (mapping->fd >= 0)
        close(mapping->fd);
    *mapping = (struct mapping){.fd = -1};
}

struct stats *host_stats(struct host *host)
{
    return &host->stats;
}

struct top *host_top(struct host *host, enum top_name name)
{
    return name == TOP_HEAVIEST ? &host->heaviest : &host->most_refused;
}

static struct notes *notes_of(struct host *host, enum recent_name name)
{
    return name == RECENT_REFUSALS ? &host->refusals
           : name == RECENT_ASKED  ? &host->asked
                                   : &host->reloads;
}

int64_t recent_count(struct host *host, enum recent_name name, uint64_t id, int64_t now,
                     int64_t lifetime)
{
    return notes_count(notes_of(host, name), id, now, lifetime);
}

bool recent_have(struct host *host, enum recent_name name, uint64_t id, int64_t now)
{
    return notes_have(notes_of(host, name), id, now);
}

void recent_forget(struct host *host, enum recent_name name, uint64_t id)
{
    notes_forget(notes_of(host, name), id);
}

bool log_once(struct host *host, enum log_kind kind, uint64_t id)
{
    const int64_t pause = kind == LOG_UNTRUSTED_PROXY ? DAY : MINUTE;
    return notes_count(&host->logged, hash_pair(kind, id), clock_boot(), pause) == 1;
}
