#include "request/cookies.h"

#include <string.h>

#include "request/field.h"
#include "util/text.h"

struct jar {
    const struct request *request;
    size_t cursor;
    char *rest; /* of the header line in hand */
};

/* Returns the next cookie's name, or nullptr. */
static char *next_cookie(struct jar *jar, char **value)
{
    for (;;) {
        if (jar->rest == nullptr) {
            const char *line = request_next_param(jar->request, "HTTP_COOKIE", &jar->cursor);
            if (line == nullptr)
                return nullptr;
            jar->rest = arena_string(jar->request->arena, line);
        }
        *value = strsep(&jar->rest, ";,"); /* Apache joins two Cookie lines with a comma */
        char *name = strsep(value, "=");
        if (*value != nullptr)
            return string_trim(name);
    }
}

const char *cookie_as_sent(const struct request *request, const char *name)
{
    struct jar jar = {.request = request};
    char *value = nullptr;
    for (const char *found; (found = next_cookie(&jar, &value)) != nullptr;) {
        if (strcmp(found, name) == 0)
            return value;
    }
    return nullptr;
}

static bool is_ours(const char *cookie)
{
    static const char *const starts[] = {COOKIE_VISITOR "=", COOKIE_PASS "=", COOKIE_PLAN};
    cookie += strspn(cookie, " \t");
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (strncmp(cookie, starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return false;
}

/* A comma with no space after it is a part of some value. */
static size_t cookie_size(const char *cookie)
{
    size_t size = strcspn(cookie, ";,");
    while (cookie[size] == ',' && cookie[size + 1] != ' ')
        size += 1 + strcspn(cookie + size + 1, ";,");
    return size;
}

const char *cookies_without_ours(struct arena *arena, const char *header)
{
    struct text kept = {};
    bool has_kept = false;
    for (const char *cookie = header, *end;; cookie = end + 1) {
        end = cookie + cookie_size(cookie);
        if (!is_ours(cookie)) {
            /* Each keeps the separator before it, unless it has become the first. */
            const char *start = cookie == header ? cookie : cookie + strspn(cookie, " \t");
            start = has_kept ? cookie - 1 : start;
            text_add(&kept, start, (size_t)(end - start));
            has_kept = true;
        }
        if (*end == '\0')
            return text_keep(&kept, arena);
    }
}

/* PHP and CGI.pm decode %XX, and Python drops quotes. */
const char *cookie_decode(struct arena *arena, const char *value)
{
    char *decoded = unquoted(arena_string(arena, value));
    percent_decode(decoded, false);
    for (char *space = decoded; (space = strchr(space, ' ')) != nullptr;)
        *space = '+';
    return decoded;
}

/* Python reads "\162" as "r". */
static bool has_escape(const char *value)
{
    return value[strspn(value, " \t")] == '"' && strchr(value, '\\') != nullptr;
}

const char *cookie_as_read(const struct request *request, const char *name)
{
    const char *wanted = field_name_in_php(arena_string(request->arena, name));
    const char *sole = nullptr;
    struct jar jar = {.request = request};
    char *value = nullptr;
    for (char *found; (found = next_cookie(&jar, &value)) != nullptr;) {
        percent_decode(found, true);
        if (!field_is_named(field_name_in_php(found), wanted))
            continue;
        const char *decoded = cookie_decode(request->arena, value);
        /* Of two, PHP takes the first and Python the last. */
        if (has_escape(value) || (sole != nullptr && strcmp(sole, decoded) != 0))
            return nullptr;
        sole = decoded;
    }
    return sole != nullptr ? sole : "";
}
