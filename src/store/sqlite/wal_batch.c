/*
 * SQLite's own VFS does all the work; the files and the locking are unchanged. This one only holds
 * back writes to the log until the page of a commit's last frame, whose header says that it is the
 * last. SQLite publishes a commit after that write has returned, so it still hears of any error.
 * A write of any size that it does not know goes straight through.
 *
 * The frames of a transaction that broke off must never be written later, over another process's.
 * So connection.c turns cache_spill off, and a connection is closed after any failure.
 */
#include "store/sqlite/wal_batch.h"

#include <pthread.h>
#include <sqlite3.h>
#include <stdint.h>
#include <string.h>

enum {
    FRAME_HEADER_SIZE = 24,
    COMMIT_FIELD = 4,     /* four bytes: the database's size in pages in a last frame, else zero */
    HELD_MAX = 96 * 1024, /* SQLite's VFS takes less than 128 KiB at once */
};

/* It follows the real VFS's own file, whose methods it replaces by a copy. */
struct batch {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    sqlite3_int64 offset;
    int size;
    bool last_page_is_next;
    uint8_t *held;
};

static sqlite3_vfs *real_vfs;

static struct batch *batch_of(sqlite3_file *file)
{
    return (void *)((char *)file + real_vfs->szOsFile);
}

static int flush(sqlite3_file *file)
{
    struct batch *batch = batch_of(file);
    const int size = batch->size;
    batch->size = 0;
    return size > 0 ? batch->real->xWrite(file, batch->held, size, batch->offset) : SQLITE_OK;
}

static int log_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    struct batch *batch = batch_of(file);
    const bool is_frame_header = size == FRAME_HEADER_SIZE;
    const bool continues = batch->size > 0 && offset == batch->offset + batch->size;
    const bool is_last = batch->last_page_is_next;
    batch->last_page_is_next =
        is_frame_header && memcmp((const uint8_t *)bytes + COMMIT_FIELD, "\0\0\0", 4) != 0;
    if (!continues || batch->size + size > HELD_MAX) {
        const int result = flush(file);
        if (result != SQLITE_OK || !is_frame_header)
            return result != SQLITE_OK ? result : batch->real->xWrite(file, bytes, size, offset);
        batch->offset = offset;
    }
    memcpy(batch->held + batch->size, bytes, (size_t)size);
    batch->size += size;
    return is_last ? flush(file) : SQLITE_OK;
}

static int log_read(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    const int result = flush(file);
    return result != SQLITE_OK ? result : batch_of(file)->real->xRead(file, bytes, size, offset);
}

static int log_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    const int result = flush(file);
    return result != SQLITE_OK ? result : batch_of(file)->real->xTruncate(file, size);
}

static int log_sync(sqlite3_file *file, int flags)
{
    const int result = flush(file);
    return result != SQLITE_OK ? result : batch_of(file)->real->xSync(file, flags);
}

static int log_close(sqlite3_file *file)
{
    sqlite3_free(batch_of(file)->held);
    return batch_of(file)->real->xClose(file);
}

static int open_file(sqlite3_vfs *, const char *name, sqlite3_file *file, int flags, int *out_flags)
{
    const int result = real_vfs->xOpen(real_vfs, name, file, flags, out_flags);
    uint8_t *held =
        result == SQLITE_OK && (flags & SQLITE_OPEN_WAL) ? sqlite3_malloc(HELD_MAX) : nullptr;
    if (held == nullptr)
        return result;
    struct batch *batch = batch_of(file);
    *batch = (struct batch){.methods = *file->pMethods, .real = file->pMethods, .held = held};
    batch->methods.xWrite = log_write;
    batch->methods.xRead = log_read;
    batch->methods.xTruncate = log_truncate;
    batch->methods.xSync = log_sync;
    batch->methods.xClose = log_close;
    file->pMethods = &batch->methods;
    return result;
}

static sqlite3_vfs batch_vfs;

static void register_vfs(void)
{
    real_vfs = sqlite3_vfs_find(nullptr);
    batch_vfs = *real_vfs;
    batch_vfs.zName = "fcgilimit-wal-batch";
    batch_vfs.szOsFile += (int)sizeof(struct batch);
    batch_vfs.xOpen = open_file;
    sqlite3_vfs_register(&batch_vfs, 0);
}

const char *wal_batch_vfs(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    return batch_vfs.zName;
}
