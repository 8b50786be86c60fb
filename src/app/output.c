#include "app/output.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "request/request.h"
#include "util/number.h"
#include "util/text.h"

/* A script that went through DOS twice ends its lines with CR CR LF. */
static const char *before_returns(const char *bytes, const char *line_feed)
{
    while (line_feed > bytes && line_feed[-1] == '\r')
        line_feed--;
    return line_feed;
}

size_t head_size(const char *bytes, size_t size, size_t from)
{
    for (const char *end;
         from < size && (end = memchr(bytes + from, '\n', size - from)) != nullptr;) {
        from = (size_t)(end - bytes) + 1;
        const char *start = before_returns(bytes, end);
        if (start == bytes || start[-1] == '\n')
            return from;
    }
    return 0;
}

static bool is_nph(const char *bytes, size_t size)
{
    return size >= 5 && memcmp(bytes, "HTTP/", 5) == 0;
}

bool head_is_missing(const char *bytes, size_t size)
{
    const char *end = memchr(bytes, '\n', size);
    return end != nullptr && before_returns(bytes, end) > bytes && !is_nph(bytes, size) &&
           memchr(bytes, ':', (size_t)(end - bytes)) == nullptr;
}

static const char *read_status(const char *text, struct response *response)
{
    if (strspn(text, "0123456789") < 3 || *text == '0')
        return "its status is not a number from 100 to 999";
    response->status = (int)strtol((char[]){text[0], text[1], text[2], '\0'}, nullptr, 10);
    response->reason = text + 3 + strspn(text + 3, " \t");
    response->status_given = true;
    return nullptr;
}

/* A line that is no header is left out, as lighttpd does. */
static const char *read_header(struct arena *arena, char *line, struct response *response)
{
    char *value = line;
    const char *name = string_trim(strsep(&value, ":"));
    if (value == nullptr || *name == '\0' || name[token_size(name)] != '\0')
        return nullptr;
    value = string_trim(value);
    if (string_is(name, "Status"))
        return read_status(value, response);
    *ARENA_APPEND(arena, &response->headers) = (struct header){name, value};
    return nullptr;
}

/* Joins a line that starts with white space to the one before, and blanks CR and NUL. */
static void unfold(char *head, size_t size)
{
    for (char *c = head; c < head + size; c++) {
        if (*c == '\r' || *c == '\0' || (*c == '\n' && (c[1] == ' ' || c[1] == '\t')))
            *c = ' ';
    }
}

/* The web server has the connection now, not the script. */
static void drop_framing(struct response *response)
{
    const char *coding = response_header(response, "Transfer-Encoding");
    response->is_chunked = coding != nullptr && string_is(coding, "chunked");
    if (response->is_chunked) {
        response_remove_header(response, "Transfer-Encoding");
        response_remove_header(response, "Content-Length");
    }
    response_remove_header(response, "Connection");
}

const char *head_parse(struct arena *arena, const char *bytes, size_t size,
                       struct response *response)
{
    *response = (struct response){.reason = ""};
    if (head_is_missing(bytes, size))
        return "its first line is not a header";
    char *rest = arena_copy(arena, bytes, size);
    unfold(rest, size);
    const char *problem = nullptr;
    if (is_nph(bytes, size)) {
        char *line = strsep(&rest, "\n");
        problem = read_status(string_trim(line + strcspn(line, " ")), response);
    }
    for (char *line; problem == nullptr && (line = strsep(&rest, "\n")) != nullptr;)
        problem = read_header(arena, line, response);
    if (is_nph(bytes, size))
        drop_framing(response);
    if (!response->status_given) {
        const bool redirects = response_header(response, "Location") != nullptr;
        response->status = redirects ? 302 : 200;
        response->reason = redirects ? "Found" : "OK";
    }
    return problem;
}

static void take_framing(struct chunk_reader *reader, char c)
{
    if (reader->state != CHUNK_EXTENSION && isxdigit((unsigned char)c)) {
        reader->state = reader->left >> 56 == 0 ? CHUNK_SIZE : CHUNKS_BROKEN;
        reader->left = reader->left << 4 | strtoul((char[]){c, '\0'}, nullptr, 16);
    } else if (reader->state == CHUNK_START) { /* the line end after the last chunk's data */
        reader->state = c == '\r' || c == '\n' ? CHUNK_START : CHUNKS_BROKEN;
    } else if (c != '\n') {
        reader->state = CHUNK_EXTENSION;
    } else {
        reader->state = reader->left > 0 ? CHUNK_DATA : CHUNKS_ENDED;
    }
}

size_t chunks_decode(struct chunk_reader *reader, char *bytes, size_t size)
{
    size_t content = 0;
    for (size_t at = 0; at < size && reader->state < CHUNKS_ENDED;) {
        if (reader->state != CHUNK_DATA) {
            take_framing(reader, bytes[at++]);
            continue;
        }
        const size_t part = (size_t)min64((int64_t)reader->left, (int64_t)(size - at));
        memmove(bytes + content, bytes + at, part);
        content += part;
        at += part;
        reader->left -= part;
        if (reader->left == 0)
            reader->state = CHUNK_START;
    }
    return content;
}
