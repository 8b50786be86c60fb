/*
 * Every app has its own parser for multipart/form-data, and each forgives different things. So this
 * one forgives nothing: it takes what browsers, curl and the common libraries write, on which
 * they all agree.
 */
#include <string.h>

#include "request/form.h"
#include "util/text.h"

/* RFC 2046 allows 70 characters. PHP reads a header line of over 5 KiB as two. */
enum { BOUNDARY_MAX = 70, HEAD_SIZE_MAX = 2048 };

/* One "; name=value" that a header may have, once. */
struct attribute {
    const char *name;
    const char *bare; /* the characters that need no quotes */
    char *value;      /* nullptr until it is found */
};

static bool take_value(struct arena *arena, const char **text, struct attribute *attribute)
{
    const bool quoted = **text == '"';
    const char *start = *text + quoted;
    const size_t size = quoted ? strcspn(start, "\"") : strspn(start, attribute->bare);
    /* To some, a backslash keeps the quote from closing. */
    if (quoted ? start[size] != '"' || (*text)[size] == '\\' : size == 0)
        return false;
    attribute->value = arena_copy(arena, start, size);
    *text = start + size + quoted;
    /* CGI.pm searches for an attribute without regard to quotes. */
    return strcasestr(attribute->value, "name=") == nullptr;
}

/* Reads all that follows a header's first word. `known` ends in one with no name. */
static bool read_attributes(struct arena *arena, const char *text, struct attribute *known)
{
    while (*text == ';') {
        text += text[1] == ' ' ? 2 : 1;
        const size_t size = strcspn(text, "=");
        struct attribute *attribute = known;
        while (attribute->name != nullptr &&
               (strlen(attribute->name) != size || memcmp(attribute->name, text, size) != 0))
            attribute++;
        if (attribute->name == nullptr || attribute->value != nullptr || text[size] != '=')
            return false;
        text += size + 1;
        if (!take_value(arena, &text, attribute))
            return false;
    }
    return *text == '\0';
}

/* nullptr if there is no plain one. */
static const char *read_boundary(struct arena *arena, const char *content_type)
{
    struct attribute known[] = {
        {"boundary", ALPHANUMERIC "-_.+=/:*~$"}, {"charset", ALPHANUMERIC "-_"}, {nullptr}};
    const char *attributes = string_after(content_type, "multipart/form-data");
    if (attributes == nullptr || !read_attributes(arena, attributes, known))
        return nullptr;
    const char *boundary = known[0].value;
    const char *charset = known[1].value;
    const bool plain = boundary != nullptr && string_consists_of(boundary, known[0].bare) &&
                       strlen(boundary) <= BOUNDARY_MAX &&
                       (charset == nullptr || string_consists_of(charset, known[1].bare));
    return plain ? boundary : nullptr;
}

struct part {
    char *name;
    char *filename; /* or nullptr */
};

static bool read_disposition(struct arena *arena, const char *value, struct part *part)
{
    struct attribute known[] = {{"name", ALPHANUMERIC "-_."},
                                {"filename", ALPHANUMERIC "-_."},
                                {"filename*", ALPHANUMERIC "-_.%~!'"},
                                {nullptr}};
    const char *attributes = string_after(value, "form-data");
    if (part->name != nullptr || attributes == nullptr ||
        !read_attributes(arena, attributes, known))
        return false;
    *part = (struct part){known[0].value, known[1].value};
    /* PHP takes the apostrophes of filename*=utf-8''a for quotes, so nothing may follow them. */
    const char *extended = strstr(attributes, "filename*=");
    return part->name != nullptr && *part->name != '\0' && strchr(part->name, '\\') == nullptr &&
           (extended == nullptr || strchr(extended, ';') == nullptr);
}

static bool read_header(struct arena *arena, const char *line, struct part *part)
{
    const size_t name_size = token_size(line);
    const char *value = string_after(line + name_size, ": ");
    if (value == nullptr || token_size(value) == 0)
        return false;
    const char *name = arena_copy(arena, line, name_size);
    if (string_is(name, "Content-Disposition"))
        return read_disposition(arena, value, part);
    if (string_is(name, "Content-Type")) /* Python would look for more fields in these */
        return strcasestr(value, "multipart") == nullptr &&
               strcasestr(value, "urlencoded") == nullptr;
    if (string_is(name, "Content-Transfer-Encoding"))
        return string_is(value, "binary") || string_is(value, "8bit") || string_is(value, "7bit");
    return string_is(name, "Content-Length");
}

static bool has_controls(const char *line, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if ((unsigned char)line[i] < ' ')
            return true;
    }
    return false;
}

/* Returns where the part's content starts, or nullptr. */
static const char *read_head(struct arena *arena, const char *line, const char *end,
                             struct part *part)
{
    const char *start = line;
    for (const char *stop; (stop = memmem(line, (size_t)(end - line), "\r\n", 2)) != nullptr;) {
        const size_t size = (size_t)(stop - line);
        if (size == 0)
            return part->name != nullptr ? stop + 2 : nullptr;
        if (stop - start > HEAD_SIZE_MAX || has_controls(line, size) ||
            !read_header(arena, arena_copy(arena, line, size), part))
            break;
        line = stop + 2;
    }
    return nullptr;
}

/* A part runs from the end of one delimiter to the start of the next, with a line end at each. */
static bool read_part(struct arena *arena, const char *start, const char *end,
                      struct fields *fields)
{
    if (end - start < 4 || memcmp(start, "\r\n", 2) != 0 || memcmp(end - 2, "\r\n", 2) != 0)
        return false;
    struct part part = {};
    const char *content = read_head(arena, start + 2, end - 2, &part);
    if (content == nullptr)
        return false;
    /* For an upload, CGI.pm gives the file's name and Python its content. */
    if (part.filename != nullptr && *part.filename != '\0')
        fields_add(arena, fields, arena_string(arena, part.name), part.filename,
                   strlen(part.filename));
    const size_t size = (size_t)(end - 2 - content);
    fields_add(arena, fields, part.name, arena_copy(arena, content, size), size);
    return true;
}

static bool is_line_end_or_nothing(const char *bytes, const char *end)
{
    return bytes == end || (end - bytes == 2 && memcmp(bytes, "\r\n", 2) == 0);
}

bool multipart_read(struct arena *arena, const char *content_type, const char *body, size_t size,
                    struct fields *fields)
{
    const char *boundary = read_boundary(arena, content_type);
    if (boundary == nullptr)
        return false;
    const char *delimiter = arena_printf(arena, "--%s", boundary);
    const size_t delimiter_size = strlen(delimiter);
    const char *end = body + size;

    const char *at = memmem(body, size, delimiter, delimiter_size);
    if (at == nullptr || !is_line_end_or_nothing(body, at))
        return false;
    for (;;) {
        at += delimiter_size;
        const char *next = memmem(at, (size_t)(end - at), delimiter, delimiter_size);
        if (next == nullptr)
            return end - at >= 2 && memcmp(at, "--", 2) == 0 && is_line_end_or_nothing(at + 2, end);
        if (!read_part(arena, at, next, fields))
            return false;
        at = next;
    }
}
