#include "request/form.h"

#include <sqlite3.h>
#include <string.h>

#include "util/text.h"

enum body_kind { BODY_URLENCODED, BODY_MULTIPART, BODY_NO_FORM, BODY_UNCLEAR };

/* As in "image/svg+xml". */
static bool is_media_type(const char *text)
{
    const size_t size = token_size(text);
    const char *subtype = text + size + 1;
    return size > 0 && text[size] == '/' && token_size(subtype) > 0 &&
           subtype[token_size(subtype)] == '\0';
}

/* Apps look for these words in different ways, so they may stand only where they belong. */
static enum body_kind body_kind_of(const struct request *request)
{
    const char *type = request_param(request, "CONTENT_TYPE");
    const char *first = request_first_param(request, "CONTENT_TYPE");
    if (first != nullptr && strcmp(first, type != nullptr ? type : "") != 0)
        return BODY_UNCLEAR;
    if (type == nullptr) /* CGI.pm and Python take that for a form */
        return BODY_URLENCODED;
    const char *essence = string_trim(arena_copy(request->arena, type, strcspn(type, ";")));
    if (string_is(essence, "multipart/form-data"))
        return BODY_MULTIPART;
    if (strcasestr(type, "multipart") != nullptr)
        return BODY_UNCLEAR;
    if (string_is(essence, "application/x-www-form-urlencoded"))
        return BODY_URLENCODED;
    return is_media_type(essence) && strcasestr(type, "urlencoded") == nullptr ? BODY_NO_FORM
                                                                               : BODY_UNCLEAR;
}

static bool read_whole_body(struct request *request)
{
    const long long length = request_content_length(request);
    if (length > FORM_BODY_MAX || request_param(request, "HTTP_CONTENT_ENCODING") != nullptr)
        return false;
    request_read_ahead(request, (length > 0 ? (size_t)length : FORM_BODY_MAX) + 1);
    return request->body.ended && !request->body.broken;
}

/* For these browsers of the 1990s, CGI.pm splits a body at a boundary that lacks its dashes. */
static bool claims_odd_boundaries(const struct request *request)
{
    const char *agent = request_first_param(request, "HTTP_USER_AGENT");
    return agent != nullptr &&
           (strcasestr(agent, "DreamPassport") != nullptr ||
            (strcasestr(agent, "MSIE") != nullptr && strcasestr(agent, "Mac") != nullptr));
}

static bool add_parts(struct request *request, struct fields *fields)
{
    const struct body *body = &request->body;
    if (claims_odd_boundaries(request) ||
        !multipart_read(request->arena, request_param(request, "CONTENT_TYPE"), body->ahead,
                        body->ahead_size, fields))
        return false;
    if (strcmp(request->method, "POST") == 0)
        return true;
    /* Under PUT and PATCH, CGI.pm reads the same bytes as a urlencoded form. */
    char *text = arena_copy(request->arena, body->ahead, body->ahead_size);
    for (char *nul = text; (nul += strlen(nul)) < text + body->ahead_size;)
        *nul = '\1';
    return urlencoded_read_body(request->arena, text, fields);
}

/* False if the body may hold fields that were not added. */
static bool add_body_fields(struct request *request, struct fields *fields)
{
    const enum body_kind kind = body_kind_of(request);
    if (kind == BODY_NO_FORM || !request_has_body(request))
        return true;
    if (kind == BODY_UNCLEAR || !read_whole_body(request))
        return false;
    if (kind == BODY_MULTIPART)
        return add_parts(request, fields);
    const struct body *body = &request->body;
    return strlen(body->ahead) == body->ahead_size &&
           urlencoded_read_body(request->arena, body->ahead, fields);
}

/* nginx may send two queries. CGI.pm takes that of a request before a redirect, if it has none. */
static bool add_query_fields(const struct request *request, struct fields *fields)
{
    const char *own = request_param(request, "QUERY_STRING");
    const bool has_none = own == nullptr || strcmp(own, "0") == 0;
    bool certain = urlencoded_read_query(request->arena, request->query, fields);
    for (const char *const *param = request->params; certain && *param != nullptr; param++) {
        const char *query =
            string_after(has_none ? param_before_redirects(*param) : *param, "QUERY_STRING=");
        if (query != nullptr && strcmp(query, request->query) != 0)
            certain = urlencoded_read_query(request->arena, query, fields);
    }
    return certain;
}

const struct form *request_form(struct request *request)
{
    if (request->form == nullptr) {
        struct form *form = request->form = arena_alloc(request->arena, sizeof *form);
        form->in_doubt =
            !add_query_fields(request, &form->fields) || !add_body_fields(request, &form->fields);
    }
    return request->form;
}

static char *column_copy(struct arena *arena, sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return arena_string(arena, text != nullptr ? text : "");
}

/* False unless the body is JSON. */
static bool add_json_members(struct arena *arena, const struct body *body, struct fields *fields)
{
    sqlite3 *db = nullptr;
    sqlite3_stmt *members = nullptr;
    sqlite3_open(":memory:", &db);
    int result =
        sqlite3_prepare_v2(db, "SELECT key, value FROM json_each(?)", -1, &members, nullptr);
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
    const enum body_kind kind = body_kind_of(request);
    if (kind == BODY_MULTIPART || !request_has_body(request))
        return true;
    if (!read_whole_body(request))
        return false;
    const char *start = request->body.ahead + strspn(request->body.ahead, " \t\r\n");
    if (*start == '{')
        return add_json_members(request->arena, &request->body, members);
    return kind == BODY_URLENCODED;
}

/* False if `name` has a value in `fields` that differs from `*sole`. */
static bool agree(struct arena *arena, const struct fields *fields, const char *name,
                  const char **sole)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (!field_is_named(fields->items[i].name, name))
            continue;
        const char *value = field_fold(arena, fields->items[i].value);
        if (*sole != nullptr && strcmp(*sole, value) != 0)
            return false;
        *sole = value;
    }
    return true;
}

const char *request_sole_value(struct request *request, const char *name)
{
    const struct form *form = request_form(request);
    struct fields members = {};
    const char *sole = nullptr;
    const bool certain = !form->in_doubt && add_other_body(request, &members) &&
                         agree(request->arena, &form->fields, name, &sole) &&
                         agree(request->arena, &members, name, &sole);
    return certain && sole != nullptr && *sole != '\0' ? sole : nullptr;
}
