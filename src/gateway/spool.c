#include "gateway/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "util/file.h"
#include "util/number.h"

/* Room on disk is taken and given back in steps. */
enum { STEP = 256 * 1024, OVER_A_LIMIT = ENOBUFS };

bool spool_is_empty(const struct spool *spool)
{
    return spool->read == spool->written && spool->memory_read == spool->memory.size;
}

static bool ask_for_room(const struct spool *spool, int64_t more, struct spool_share **share)
{
    struct statvfs disk;
    if (statvfs(file_scratch_folder(), &disk) != 0)
        return false;
    /* A tmpfs with no size says that it has no blocks. */
    const int64_t disk_free =
        disk.f_blocks > 0 ? (int64_t)(disk.f_bavail * disk.f_frsize) : NUMBER_HUGE;
    const struct spool_wish wish = {spool->client, spool->is_answer, more,
                                    spool->limiter->config->server.spool, disk_free};
    struct host *host = spool->limiter->store->host;
    const bool granted = spool_use_grow(host_spool_use(host), host_member(host), &wish, share);
    errno = OVER_A_LIMIT;
    return granted;
}

bool spool_has_room(const struct spool *spool, int64_t size)
{
    return ask_for_room(spool, size, nullptr);
}

/* The blocks are taken at once, so that whoever asks next sees the disk as it will be. */
static bool reserve(struct spool *spool, int64_t needed)
{
    const int64_t most =
        spool_request_limit(spool->limiter->config->server.spool, spool->is_answer);
    const int64_t more = max64(needed, min64(STEP, most - (spool->reserved - spool->freed)));
    if (!ask_for_room(spool, more, &spool->share))
        return false;
    if (spool->file == nullptr && (spool->file = file_scratch()) == nullptr) {
        spool->share->size = 0;
        return false;
    }
    fallocate(fileno(spool->file), FALLOC_FL_KEEP_SIZE, spool->reserved, more);
    spool->reserved += more;
    return true;
}

static void clear_memory(struct spool *spool)
{
    text_clear(&spool->memory);
    spool->memory_read = 0;
}

bool spool_spill(struct spool *spool)
{
    const int64_t needed =
        spool->written + (int64_t)(spool->memory.size - spool->memory_read) - spool->reserved;
    if (needed > 0 && !reserve(spool, needed))
        return false;
    while (spool->memory_read < spool->memory.size) {
        const ssize_t size = pwrite(fileno(spool->file), spool->memory.bytes + spool->memory_read,
                                    spool->memory.size - spool->memory_read, spool->written);
        if (size <= 0)
            return false;
        spool->memory_read += (size_t)size;
        spool->written += size;
    }
    clear_memory(spool);
    return true;
}

const char *spool_problem(void)
{
    return errno == OVER_A_LIMIT ? "the spool, its client's part of it, or its disk is too full"
                                 : strerror(errno);
}

static void close_file(struct spool *spool)
{
    if (spool->file != nullptr)
        fclose(spool->file);
    if (spool->share != nullptr)
        spool->share->owner = 0;
    spool->file = nullptr;
    spool->share = nullptr;
    spool->freed = spool->read = spool->written = spool->reserved = 0;
}

/* Where a file can have no holes, its room comes back only once all of it has been read. */
static void free_what_was_read(struct spool *spool)
{
    const int64_t size = (spool->read - spool->freed) / STEP * STEP;
    if (spool->read == spool->written) {
        close_file(spool);
    } else if (size > 0 &&
               fallocate(fileno(spool->file), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                         spool->freed, size) == 0) {
        spool->freed += size;
        spool->share->size -= size;
    }
}

ssize_t spool_read(void *context, char *buffer, size_t size)
{
    struct spool *spool = context;
    if (spool->read < spool->written) {
        const ssize_t got = pread(fileno(spool->file), buffer, size, spool->read);
        if (got <= 0)
            return -1;
        spool->read += got;
        free_what_was_read(spool);
        return got;
    }
    size = min_size(size, spool->memory.size - spool->memory_read);
    memcpy(buffer, text_string(&spool->memory) + spool->memory_read, size);
    spool->memory_read += size;
    if (spool->memory_read == spool->memory.size)
        clear_memory(spool);
    return (ssize_t)size;
}

void spool_free(struct spool *spool)
{
    close_file(spool);
    text_free(&spool->memory);
    spool->memory_read = 0;
}
