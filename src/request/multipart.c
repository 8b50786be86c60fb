#include "request/multipart.h"

#include <string.h>

#include "util/text.h"

enum { BOUNDARY_MAX = 200 };

/* The value of `key`, as in name="x", if it stands exactly once and needs no unescaping. */
static char *sole_attribute(struct arena *arena, const char *header, const char *key)
{
    const char *value = NULL;
    for (const char *at = header; (at = strcasestr(at, key)) != NULL; at++) {
        const char *after = at + strlen(key);
        /* Some apps allow white space before the sign, and others do not. */
        if (after[strspn(after, " \t\r\n\v\f")] != '=' ||
            (at - header >= 4 && string_after(at - 4, "filename") != NULL))
            continue;
        if (value != NULL || *after != '=' || at == header || strchr("; \t", at[-1]) == NULL)
            return NULL;
        value = after + 1;
    }
    if (value == NULL)
        return NULL;
    const bool quoted = *value == '"';
    value += quoted;
    const size_t size = strcspn(value, quoted ? "\"\\\r\n" : ";,'\"\\ \t\r\n");
    const bool closed = quoted ? value[size] == '"' : strchr(";\r", value[size]) != NULL;
    return closed && size > 0 ? arena_copy(arena, value, size) : NULL;
}

/* `part` runs from the end of one delimiter to the start of the next. */
static bool read_part(struct arena *arena, const char *part, size_t size, struct fields *fields)
{
    const char *blank = memmem(part, size, "\r\n\r\n", 4);
    if (blank == NULL || memcmp(part, "\r\n", 2) != 0 || memcmp(part + size - 2, "\r\n", 2) != 0)
        return false;
    const size_t head_size = (size_t)(blank - part);
    const char *head = arena_copy(arena, part, head_size);
    char *name = sole_attribute(arena, head, "name");
    if (name == NULL || strlen(head) < head_size || size < head_size + 6 ||
        strstr(head, "\n\n") != NULL || strcasestr(head, "name*") != NULL ||
        strcasestr(head, "transfer-encoding") != NULL || strcasestr(head, "multipart/") != NULL)
        return false;
    const size_t value_size = size - head_size - 6;
    fields_add(arena, fields, name, arena_copy(arena, blank + 4, value_size), value_size);
    return true;
}

bool multipart_read(struct arena *arena, const char *content_type, const char *body, size_t size,
                    struct fields *fields)
{
    const char *boundary = sole_attribute(arena, content_type, "boundary");
    if (boundary == NULL || strlen(boundary) > BOUNDARY_MAX)
        return false;
    const char *delimiter = arena_printf(arena, "--%s", boundary);
    const size_t delimiter_size = strlen(delimiter);
    const char *end = body + size;

    const char *part = memmem(body, size, delimiter, delimiter_size);
    while (part != NULL) {
        part += delimiter_size;
        const size_t left = (size_t)(end - part);
        const char *next = memmem(part, left, delimiter, delimiter_size);
        if (next == NULL)
            return left >= 2 && left <= 4 && memcmp(part, "--", 2) == 0;
        if (!read_part(arena, part, (size_t)(next - part), fields))
            return false;
        part = next;
    }
    return false;
}
