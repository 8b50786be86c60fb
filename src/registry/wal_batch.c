/*
 * SQLite's own VFS does all the work; the files and the locking are unchanged. This one only holds
 * back writes to the log until the page of a commit's last frame, whose header says that it is the
 * last. SQLite publishes a commit after that write has returned, so it still hears of any error.
 *
 * It relies on two things that connection.c sees to. With cache_spill off, frames are written only
 * by a commit, once each and in order. And a connection is closed after any failure, which drops
 * the frames of a commit that broke off.
 */
#include "registry/wal_batch.h"

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    FRAME_HEADER_SIZE = 24,
    COMMIT_FIELD = 4,     /* four bytes: the database's size in pages in a last frame, else zero */
    HELD_MAX = 96 * 1024, /* SQLite's VFS takes less than 128 KiB at once */
};

struct log_file {
    sqlite3_file base;
    sqlite3_int64 offset;
    int size;
    bool last_page_is_next;
    uint8_t *held;
    sqlite3_file real[]; /* as large as the real VFS wants */
};

static sqlite3_vfs *real_vfs;

static sqlite3_file *real(sqlite3_file *file)
{
    return ((struct log_file *)file)->real;
}

static int flush(struct log_file *log)
{
    const int size = log->size;
    log->size = 0;
    return size > 0 ? log->real->pMethods->xWrite(log->real, log->held, size, log->offset)
                    : SQLITE_OK;
}

static int log_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    struct log_file *log = (struct log_file *)file;
    const bool is_frame_header = size == FRAME_HEADER_SIZE;
    const bool continues = log->size > 0 && offset == log->offset + log->size;
    const bool is_last = log->last_page_is_next;
    log->last_page_is_next =
        is_frame_header && memcmp((const uint8_t *)bytes + COMMIT_FIELD, "\0\0\0", 4) != 0;
    if (!continues || log->size + size > HELD_MAX) {
        const int result = flush(log);
        if (result != SQLITE_OK)
            return result;
        if (!is_frame_header)
            return log->real->pMethods->xWrite(log->real, bytes, size, offset);
        log->offset = offset;
    }
    memcpy(log->held + log->size, bytes, (size_t)size);
    log->size += size;
    return is_last ? flush(log) : SQLITE_OK;
}

static int log_close(sqlite3_file *file)
{
    sqlite3_free(((struct log_file *)file)->held);
    return real(file)->pMethods->xClose(real(file));
}

/* Nothing is held between commits, and a commit does none of these before its last frame. */

static int log_read(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    return real(file)->pMethods->xRead(real(file), bytes, size, offset);
}

static int log_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    return real(file)->pMethods->xTruncate(real(file), size);
}

static int log_sync(sqlite3_file *file, int flags)
{
    return real(file)->pMethods->xSync(real(file), flags);
}

static int log_size(sqlite3_file *file, sqlite3_int64 *size)
{
    return real(file)->pMethods->xFileSize(real(file), size);
}

static int log_lock(sqlite3_file *file, int level)
{
    return real(file)->pMethods->xLock(real(file), level);
}

static int log_unlock(sqlite3_file *file, int level)
{
    return real(file)->pMethods->xUnlock(real(file), level);
}

static int log_is_reserved(sqlite3_file *file, int *is_reserved)
{
    return real(file)->pMethods->xCheckReservedLock(real(file), is_reserved);
}

static int log_control(sqlite3_file *file, int operation, void *argument)
{
    return real(file)->pMethods->xFileControl(real(file), operation, argument);
}

static int log_sector_size(sqlite3_file *file)
{
    return real(file)->pMethods->xSectorSize(real(file));
}

static int log_characteristics(sqlite3_file *file)
{
    return real(file)->pMethods->xDeviceCharacteristics(real(file));
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                     int *out_flags)
{
    static const sqlite3_io_methods methods = {
        1,
        log_close,
        log_read,
        log_write,
        log_truncate,
        log_sync,
        log_size,
        log_lock,
        log_unlock,
        log_is_reserved,
        log_control,
        log_sector_size,
        log_characteristics,
    };
    (void)vfs;
    if (!(flags & SQLITE_OPEN_WAL))
        return real_vfs->xOpen(real_vfs, name, file, flags, out_flags);
    struct log_file *log = (struct log_file *)file;
    *log = (struct log_file){.held = sqlite3_malloc(HELD_MAX)};
    const int result = log->held != NULL
                           ? real_vfs->xOpen(real_vfs, name, log->real, flags, out_flags)
                           : SQLITE_NOMEM;
    if (result == SQLITE_OK)
        file->pMethods = &methods;
    else
        sqlite3_free(log->held);
    return result;
}

void wal_batch_register(void)
{
    static sqlite3_vfs vfs;
    real_vfs = sqlite3_vfs_find(NULL);
    vfs = *real_vfs;
    vfs.zName = WAL_BATCH_VFS;
    vfs.szOsFile += (int)sizeof(struct log_file);
    vfs.xOpen = open_file;
    sqlite3_vfs_register(&vfs, 0);
}
