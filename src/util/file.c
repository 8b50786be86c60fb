#include "util/file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/number.h"

bool file_read(const char *path, size_t limit, struct text *content)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char buffer[8192];
    ssize_t size = 0;
    while (content->size <= limit && (size = read(fd, buffer, sizeof buffer)) > 0)
        text_add(content, buffer, (size_t)size);
    const int error = size < 0 ? errno : EFBIG;
    close(fd);
    errno = error;
    return size == 0;
}

void file_read_small(const char *path, char *text, size_t size)
{
    memset(text, 0, size);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    if (read(fd, text, size - 1) < 0)
        text[0] = '\0';
    close(fd);
}

bool file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

FILE *file_scratch_in(const char *folder)
{
    struct text name = {};
    text_printf(&name, "%s/fcgilimit-XXXXXX", folder);
    const int fd = mkostemp(name.bytes, O_CLOEXEC);
    if (fd >= 0)
        unlink(name.bytes);
    text_free(&name);
    return fd >= 0 ? fdopen(fd, "w+") : nullptr;
}

const char *file_scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder != nullptr && *folder != '\0' ? folder : "/var/tmp";
}

FILE *file_scratch(void)
{
    return file_scratch_in(file_scratch_folder());
}

uint64_t file_identity_of(const struct stat *status)
{
    return hash_pair(status->st_dev, status->st_ino);
}

uint64_t file_identity(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? file_identity_of(&status) : 0;
}

void path_normalize(char *path)
{
    assert(*path == '/'); /* so what is written never overtakes what is read */
    size_t size = 0;
    const char *segment = path;
    while (*(segment += strspn(segment, "/")) != '\0') {
        const size_t length = strcspn(segment, "/");
        if (length == 2 && segment[0] == '.' && segment[1] == '.') {
            while (size > 0 && path[--size] != '/') {
            }
        } else if (length != 1 || segment[0] != '.') {
            path[size++] = '/';
            memmove(path + size, segment, length);
            size += length;
        }
        segment += length;
    }
    path[size > 0 ? size : 1] = '\0';
}

char *path_resolve(struct arena *arena, const char *folder, const char *path)
{
    char *resolved = arena_printf(arena, "/%s/%s", path[0] == '/' ? "" : folder, path);
    path_normalize(resolved);
    return resolved;
}

char *path_absolute(struct arena *arena, const char *path)
{
    char *here = path[0] != '/' ? getcwd(nullptr, 0) : nullptr;
    char *absolute = path_resolve(arena, here != nullptr ? here : "/", path);
    free(here);
    return absolute;
}

bool path_is_within(const char *path, const char *place)
{
    const size_t size = strcmp(place, "/") == 0 ? 0 : strlen(place);
    return *path == '/' && strncmp(path, place, size) == 0 &&
           (path[size] == '/' || path[size] == '\0');
}

char *path_folder(struct arena *arena, const char *path)
{
    return arena_string(arena, dirname(arena_string(arena, path)));
}
