/* Fields from "a=1&b=2". Where apps split it differently, each reading is added. */
#include <string.h>

#include "request/form.h"

static void add_encoded(struct arena *arena, struct fields *fields, char *name, char *value)
{
    percent_decode(name, true);
    fields_add(arena, fields, name, value, percent_decode(value, true));
}

static void add_split_at(struct arena *arena, struct fields *fields, const char *text,
                         const char *separators)
{
    char *rest = arena_string(arena, text);
    for (char *name; (name = strsep(&rest, separators)) != nullptr;) {
        if (*name == '\0')
            continue;
        char *value = strchrnul(name, '=');
        if (*value == '=')
            *value++ = '\0';
        add_encoded(arena, fields, name, value);
    }
}

/* CGI.pm reads %u0073 as "s", and other apps do not. */
static bool has_wide_escape(const char *text)
{
    for (const char *at = text; (at = strstr(at, "%u")) != nullptr; at++) {
        if (strspn(at + 2, "0123456789abcdefABCDEF") >= 4)
            return true;
    }
    return false;
}

bool urlencoded_read_body(struct arena *arena, const char *text, struct fields *fields)
{
    add_split_at(arena, fields, text, "&");
    if (strchr(text, ';') != nullptr) /* which only CGI.pm takes for a separator */
        add_split_at(arena, fields, text, "&;");
    else if (*text != '\0' && strpbrk(text, "&=") == nullptr) /* and only it has a name for this */
        add_encoded(arena, fields, arena_string(arena, "keywords"), arena_string(arena, text));
    return !has_wide_escape(text);
}

bool urlencoded_read_query(struct arena *arena, const char *text, struct fields *fields)
{
    for (const char *piece = text, *end; *piece != '\0'; piece = end + (*end != '\0')) {
        end = strchrnul(piece, '&');
        const size_t size = (size_t)(end - piece);
        /* cgit would skip the sign, and find a name in what follows. */
        if (*piece == '=' && size > 1)
            return false;
        /* To cgit, the value of a name with no sign is the next piece: "p&diff" is "p=diff". */
        if (size > 0 && *end == '&' && memchr(piece, '=', size) == nullptr)
            add_encoded(arena, fields, arena_copy(arena, piece, size),
                        arena_copy(arena, end + 1, strcspn(end + 1, "&")));
    }
    return urlencoded_read_body(arena, text, fields);
}
