#include "replay/log_reader.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "util/alloc.h"

enum { BUFFER_SIZE = 4 * LOG_LINE_MAX };

struct log_reader {
    gzFile file;
    const char *problem;
    bool ended;
    char line_end; /* 0 until the start has been read */
    size_t start;
    size_t end;
    char buffer[BUFFER_SIZE + 1];
};

struct log_reader *log_reader_open(const char *path)
{
    gzFile file = strcmp(path, "-") == 0 ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rb");
    if (file == nullptr)
        return nullptr;
    gzbuffer(file, LOG_LINE_MAX);
    struct log_reader *reader = alloc_zeroed(1, sizeof *reader);
    reader->file = file;
    return reader;
}

static void inspect_start(struct log_reader *reader)
{
    static const struct {
        const char *magic;
        const char *advice;
    } others[] = {
        {"\xff\xfe", "it is UTF-16; pipe it through: iconv -f UTF-16"},
        {"\xfe\xff", "it is UTF-16; pipe it through: iconv -f UTF-16"},
        {"BZh", "it is compressed with bzip2; pipe it through bzcat"},
        {"\xfd\x37zXZ", "it is compressed with xz; pipe it through xzcat"},
        {"\x28\xb5\x2f\xfd", "it is compressed with zstd; pipe it through zstdcat"},
        {"PK\3\4", "it is a zip archive; pipe it through: unzip -p"},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (strncmp(reader->buffer, others[i].magic, strlen(others[i].magic)) == 0)
            reader->problem = others[i].advice;
    }
    const bool old_mac = memchr(reader->buffer, '\n', reader->end) == nullptr &&
                         memchr(reader->buffer, '\r', reader->end) != nullptr;
    reader->line_end = old_mac ? '\r' : '\n';
}

static void fill(struct log_reader *reader)
{
    reader->end -= reader->start;
    memmove(reader->buffer, reader->buffer + reader->start, reader->end);
    reader->start = 0;
    assert(reader->end < BUFFER_SIZE); /* or reading nothing would pass for the end */
    const int size =
        gzread(reader->file, reader->buffer + reader->end, (unsigned)(BUFFER_SIZE - reader->end));
    int error = Z_OK;
    gzerror(reader->file, &error);
    if (size <= 0 && error != Z_OK)
        reader->problem =
            error == Z_ERRNO ? strerror(errno) : "its gzip data is damaged or cut short";
    reader->ended = size <= 0;
    reader->end += size > 0 ? (size_t)size : 0;
    if (reader->line_end == '\0')
        inspect_start(reader);
}

/* A log that was truncated while open starts with NULs, and joined files have marks within. */
static void skip_filler(struct log_reader *reader)
{
    while (reader->start < reader->end && reader->buffer[reader->start] == '\0')
        reader->start++;
    if (reader->end - reader->start >= 3 &&
        memcmp(reader->buffer + reader->start, "\xef\xbb\xbf", 3) == 0)
        reader->start += 3;
}

char *log_reader_line(struct log_reader *reader, size_t *size)
{
    bool too_long = false;
    for (; reader->problem == nullptr; fill(reader)) {
        skip_filler(reader);
        char *line = reader->buffer + reader->start;
        const size_t held = reader->end - reader->start;
        const char *end = memchr(line, reader->line_end, held);
        *size = end != nullptr ? (size_t)(end - line) : held;
        too_long = too_long || *size > LOG_LINE_MAX;
        if (end != nullptr || (reader->ended && (held > 0 || too_long))) {
            reader->start += *size + (end != nullptr);
            while (*size > 0 && strchr("\r \t\x1a", line[*size - 1]) != nullptr)
                --*size;
            line[*size] = '\0';
            *size = too_long ? SIZE_MAX : *size;
            return line;
        }
        if (reader->ended)
            break;
        if (too_long)
            reader->start = reader->end;
    }
    return nullptr;
}

const char *log_reader_problem(const struct log_reader *reader)
{
    return reader->problem;
}

int64_t log_reader_offset(const struct log_reader *reader)
{
    return gzoffset(reader->file);
}

void log_reader_close(struct log_reader *reader)
{
    gzclose(reader->file);
    free(reader);
}
