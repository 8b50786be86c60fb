#include "config/sources.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/number.h"

static uint64_t stamp_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return 0;
    const int64_t facts[] = {(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
                             status.st_ctim.tv_nsec};
    return hash_bytes(0, facts, sizeof facts);
}

/* A shortage is no fault of the file's. A stamp that is not the file's has it read again. */
static const char *explain_errno(struct sources *sources)
{
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        sources->stamp++;
    return errno == EFBIG ? "it is larger than 16 MiB" : strerror(errno);
}

/* Drops a byte order mark, and makes the line ends of Windows and old Macs plain. */
static const char *tidy(struct arena *arena, const char *raw)
{
    const char *after_mark = string_after(raw, "\xef\xbb\xbf");
    char *content = arena_string(arena, after_mark != nullptr ? after_mark : raw);
    char *out = content;
    for (const char *in = content; *in != '\0'; in++) {
        if (*in != '\r')
            *out++ = *in;
        else if (in[strspn(in, "\r")] != '\n')
            *out++ = '\n';
    }
    *out = '\0';
    return content;
}

static const char *read_disk(struct arena *arena, struct sources *sources, const char *path,
                             const char **problem)
{
    struct text raw = {};
    const char *content = nullptr;
    if (!file_read(path, SOURCE_SIZE_MAX, &raw))
        *problem = explain_errno(sources);
    else if (strlen(text_string(&raw)) < raw.size)
        *problem = "it has NUL bytes, as UTF-16 (\"Unicode\") does: save it as UTF-8 text";
    else
        content = tidy(arena, text_string(&raw));
    text_free(&raw);
    return content;
}

static const char *read_bundle(struct arena *arena, const struct text *bundle, const char *path,
                               const char **problem)
{
    const char *end = text_string(bundle) + bundle->size;
    for (const char *name = text_string(bundle); name + strlen(name) < end;) {
        const char *content = name + strlen(name) + 1;
        if (strcmp(name, path) == 0)
            return arena_string(arena, content);
        name = content + min_size(strlen(content) + 1, (size_t)(end - content));
    }
    *problem = "the saved copy lacks it";
    return nullptr;
}

const char *sources_read(struct arena *arena, struct sources *sources, const char *path,
                         const char **problem)
{
    /* The stamp is taken first, so a change made while reading still shows as one. */
    sources->stamp = hash_pair(sources->stamp, stamp_of(path));
    const char *content = sources->bundle != nullptr
                              ? read_bundle(arena, sources->bundle, path, problem)
                              : read_disk(arena, sources, path, problem);
    *ARENA_APPEND(arena, sources) = (struct source){path, content};
    return content;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Each name ends in a slash, which no name can hold. */
static const char *list_disk(struct arena *arena, struct sources *sources, const char *path,
                             const char **problem)
{
    struct dirent **entries = nullptr;
    const int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        *problem = explain_errno(sources);
    struct text names = {};
    for (int i = 0; i < count; i++) {
        text_printf(&names, "%s/", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return text_keep(&names, arena);
}

struct strings sources_list(struct arena *arena, struct sources *sources, const char *folder,
                            const char **problem)
{
    sources->stamp = hash_pair(sources->stamp, stamp_of(folder));
    const char *list = sources->bundle != nullptr
                           ? read_bundle(arena, sources->bundle, folder, &(const char *){nullptr})
                           : list_disk(arena, sources, folder, problem);
    list = list != nullptr ? list : "";
    *ARENA_APPEND(arena, sources) = (struct source){folder, list};

    struct strings names = {};
    for (char *rest = arena_string(arena, list); rest != nullptr && *rest != '\0';)
        *ARENA_APPEND(arena, &names) = strsep(&rest, "/");
    return names;
}

bool sources_include(const struct sources *sources, const char *path)
{
    const uint64_t identity = file_identity(path);
    for (size_t i = 0; i < sources->count; i++) {
        if (file_identity(sources->items[i].path) == identity)
            return true;
    }
    return false;
}

void sources_bundle(const struct sources *sources, struct text *bundle)
{
    for (size_t i = 0; i < sources->count; i++) {
        const struct source *source = &sources->items[i];
        text_add(bundle, source->path, strlen(source->path) + 1);
        text_add(bundle, source->content, strlen(source->content) + 1);
    }
}

uint64_t sources_stamp_now(const struct sources *sources)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < sources->count; i++)
        stamp = hash_pair(stamp, stamp_of(sources->items[i].path));
    return stamp;
}

int64_t sources_age(const struct sources *sources)
{
    int64_t newest = 0;
    struct stat status;
    for (size_t i = 0; i < sources->count; i++) {
        if (stat(sources->items[i].path, &status) == 0)
            newest =
                max64(newest, status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000000);
    }
    return clock_wall() - newest;
}
