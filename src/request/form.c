#include "request/form.h"

#include <locale.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "request/multipart.h"
#include "util/text.h"

/* PHP drops a name's leading spaces, and reads its other spaces and its dots as "_". */
const char *field_name(char *name)
{
    name += strspn(name, " ");
    for (char *c = name; *c != '\0'; c++)
        *c = (char)(*c == ' ' || *c == '.' ? '_' : ascii_lower(*c));
    return name;
}

void fields_add(struct arena *arena, struct fields *fields, char *name, char *value, size_t size)
{
    const char *spelled = field_name(name);
    /* An app in C stops at a NUL and one in Perl does not, so that is two values. */
    if (strlen(value) < size) {
        *ARENA_APPEND(arena, fields) = (struct field){spelled, arena_string(arena, value)};
        for (char *nul = value; (nul += strlen(nul)) < value + size;)
            *nul = '\1';
    }
    *ARENA_APPEND(arena, fields) = (struct field){spelled, value};
}

static void add_urlencoded(struct arena *arena, struct fields *fields, const char *encoded,
                           size_t size)
{
    char *rest = arena_copy(arena, encoded, size);
    for (char *name; (name = strsep(&rest, "&;")) != NULL;) {
        if (*name == '\0')
            continue;
        char *value = strchrnul(name, '=');
        if (*value == '=')
            *value++ = '\0';
        percent_decode(name, true);
        fields_add(arena, fields, name, value, percent_decode(value, true));
    }
}

/* CGI.pm reads %u0073 as "s", and other apps do not. */
static bool has_wide_escape(const char *encoded)
{
    for (const char *at = encoded; (at = strstr(at, "%u")) != NULL; at++) {
        if (strspn(at + 2, "0123456789abcdefABCDEF") >= 4)
            return true;
    }
    return false;
}

static bool read_whole_body(struct request *request)
{
    const long long length = request_content_length(request);
    if (length > FORM_BODY_MAX || request_param(request, "HTTP_CONTENT_ENCODING") != NULL)
        return false;
    request_read_ahead(request, (length > 0 ? (size_t)length : FORM_BODY_MAX) + 1);
    return request->body.ended && !request->body.broken;
}

/* Perl's CGI.pm reads a body with no type as a form. */
static bool is_urlencoded(const char *type)
{
    return type == NULL || strcasestr(type, "application/x-www-form-urlencoded") != NULL;
}

static bool is_multipart(const char *type)
{
    return type != NULL && strcasestr(type, "multipart/form-data") != NULL;
}

/* False if the body may hold fields that were not added. */
static bool add_body_fields(struct request *request, struct fields *fields)
{
    const char *type = request_param(request, "CONTENT_TYPE");
    if (!(is_urlencoded(type) || is_multipart(type)) || !request_has_body(request))
        return true;
    if (!read_whole_body(request))
        return false;
    const struct body *body = &request->body;
    if (is_multipart(type))
        return !is_urlencoded(type) &&
               multipart_read(request->arena, type, body->ahead, body->ahead_size, fields);
    add_urlencoded(request->arena, fields, body->ahead, body->ahead_size);
    return memchr(body->ahead, '\0', body->ahead_size) == NULL && !has_wide_escape(body->ahead);
}

const struct form *request_form(struct request *request)
{
    if (request->form == NULL) {
        struct form *form = request->form = arena_alloc(request->arena, sizeof *form);
        add_urlencoded(request->arena, &form->fields, request->query, strlen(request->query));
        form->in_doubt =
            !add_body_fields(request, &form->fields) || has_wide_escape(request->query);
    }
    return request->form;
}

static char *column_copy(struct arena *arena, sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return arena_string(arena, text != NULL ? text : "");
}

/* False unless the body is JSON. */
static bool add_json_members(struct arena *arena, const struct body *body, struct fields *fields)
{
    sqlite3 *db = NULL;
    sqlite3_stmt *members = NULL;
    sqlite3_open(":memory:", &db);
    int result = sqlite3_prepare_v2(db, "SELECT key, value FROM json_each(?)", -1, &members, NULL);
    if (result == SQLITE_OK) {
        sqlite3_bind_text(members, 1, body->ahead, (int)body->ahead_size, SQLITE_STATIC);
        while ((result = sqlite3_step(members)) == SQLITE_ROW) {
            char *value = column_copy(arena, members, 1);
            fields_add(arena, fields, column_copy(arena, members, 0), value, strlen(value));
        }
    }
    sqlite3_finalize(members);
    sqlite3_close(db);
    return result == SQLITE_DONE;
}

/* Apps decode JSON whatever type it claims, and a body of no known form might say anything. */
static bool add_other_body(struct request *request, struct fields *members)
{
    const char *type = request_param(request, "CONTENT_TYPE");
    if (is_multipart(type) || !request_has_body(request))
        return true;
    if (!read_whole_body(request))
        return false;
    const char *start = request->body.ahead + strspn(request->body.ahead, " \t\r\n");
    if (*start == '{')
        return add_json_members(request->arena, &request->body, members);
    return is_urlencoded(type);
}

/* False if `name` has a value in `fields` that differs from `*sole`. */
static bool agree(struct arena *arena, const struct fields *fields, const char *name,
                  const char **sole)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (strcmp(fields->items[i].name, name) != 0)
            continue;
        const char *value = field_fold(arena, fields->items[i].value);
        if (*sole != NULL && strcmp(*sole, value) != 0)
            return false;
        *sole = value;
    }
    return true;
}

const char *request_sole_value(struct request *request, const char *name)
{
    const struct form *form = request_form(request);
    struct fields members = {0};
    const char *sole = NULL;
    const bool certain = !form->in_doubt && add_other_body(request, &members) &&
                         agree(request->arena, &form->fields, name, &sole) &&
                         agree(request->arena, &members, name, &sole);
    return certain && sole != NULL && *sole != '\0' ? sole : NULL;
}

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Returns `value` itself if it is not UTF-8. */
static char *fold_unicode(struct arena *arena, char *value)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    const locale_t previous = uselocale(utf8);
    const size_t room = strlen(value) + 1;
    wchar_t *wide = arena_alloc(arena, room * sizeof *wide);
    if (mbstowcs(wide, value, room) != (size_t)-1) {
        for (wchar_t *c = wide; *c != L'\0'; c++)
            *c = iswspace((wint_t)*c) ? L' ' : (wchar_t)towlower(towupper((wint_t)*c));
        value = arena_alloc(arena, 2 * room);
        wcstombs(value, wide, 2 * room - 1);
    }
    uselocale(previous);
    return value;
}

const char *field_fold(struct arena *arena, const char *value)
{
    char *folded = arena_string(arena, value);
    bool ascii = true;
    for (char *c = folded; *c != '\0'; c++) {
        *c = ascii_lower(*c);
        ascii = ascii && (unsigned char)*c < 0x80;
    }
    return string_trim(ascii ? folded : fold_unicode(arena, folded));
}
