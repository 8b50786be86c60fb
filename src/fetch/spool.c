#include "fetch/spool.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"

static size_t drop(char *bytes, size_t size, const char *dropped)
{
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\0' || strchr(dropped, bytes[i]) == nullptr)
            bytes[kept++] = bytes[i];
    }
    return kept;
}

bool stream_copy(FILE *from, FILE *to, const char *dropped)
{
    char buffer[64 * 1024];
    for (size_t size; (size = fread(buffer, 1, sizeof buffer, from)) > 0;) {
        const size_t kept = *dropped != '\0' ? drop(buffer, size, dropped) : size;
        if (fwrite(buffer, 1, kept, to) != kept)
            return false;
    }
    return !ferror(from) && fflush(to) == 0;
}

bool output_open(struct output *output, struct arena *arena, const char *path)
{
    *output = (struct output){.path = path, .is_replaced = path != nullptr};
    struct stat status;
    if (path != nullptr && stat(path, &status) == 0) {
        errno = EISDIR;
        if (S_ISDIR(status.st_mode) || access(path, W_OK) != 0)
            return false;
        output->is_replaced = S_ISREG(status.st_mode);
        char target[PATH_MAX];
        if (output->is_replaced && realpath(path, target) != nullptr)
            output->path = arena_string(arena, target); /* so that a symlink stays one */
    }
    output->spool =
        output->is_replaced ? file_scratch_in(path_folder(arena, output->path)) : file_scratch();
    return output->spool != nullptr;
}

static mode_t mode_for(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return status.st_mode & ACCESSPERMS;
    const mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

static bool copy_and_close(FILE *from, FILE *to)
{
    const bool copied = stream_copy(from, to, "");
    return fclose(to) == 0 && copied;
}

static bool replace_file(const struct output *output, struct arena *arena)
{
    char *name =
        arena_printf(arena, "%s/.fcgilimit-fetch.XXXXXX", path_folder(arena, output->path));
    const int fd = mkstemp(name);
    FILE *file = fd >= 0 ? fdopen(fd, "w") : nullptr;
    if (file == nullptr)
        return false;
    fchmod(fd, mode_for(output->path));
    if (copy_and_close(output->spool, file) && rename(name, output->path) == 0)
        return true;
    const int error = errno;
    unlink(name);
    errno = error;
    return false;
}

/* A signal waits, or it would leave the copy behind. */
static bool replace_undisturbed(const struct output *output, struct arena *arena)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const bool replaced = replace_file(output, arena);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return replaced;
}

bool output_deliver(const struct output *output, struct arena *arena)
{
    if (fseeko(output->spool, 0, SEEK_SET) != 0)
        return false;
    if (output->path == nullptr)
        return stream_copy(output->spool, stdout, "");
    if (output->is_replaced)
        return replace_undisturbed(output, arena);
    FILE *device = fopen(output->path, "w");
    return device != nullptr && copy_and_close(output->spool, device);
}
