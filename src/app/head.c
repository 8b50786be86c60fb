#include "app/head.h"

#include <stdlib.h>
#include <string.h>

#include "util/text.h"

size_t head_size(const char *bytes, size_t size, size_t from)
{
    for (const char *end; from < size && (end = memchr(bytes + from, '\n', size - from)) != NULL;) {
        from = (size_t)(end - bytes) + 1;
        const char *start = end - (end > bytes && end[-1] == '\r');
        if (start == bytes || start[-1] == '\n')
            return from;
    }
    return 0;
}

const char *status_reason(int status)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        {200, "OK"},
        {302, "Found"},
        {400, "Bad Request"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        if (reasons[i].status == status)
            return reasons[i].reason;
    }
    return "";
}

static const char *read_status(const char *text, struct response *response)
{
    char *reason = NULL;
    const long status = strtol(text, &reason, 10);
    if (strspn(text, "0123456789") != 3 || status < 100 || status > 599)
        return "its status is not a number from 100 to 599";
    response->status = (int)status;
    response->reason = reason + strspn(reason, " \t");
    response->status_given = true;
    return NULL;
}

static bool is_header_name(const char *name)
{
    for (const char *c = name; *c != '\0'; c++) {
        if (*c <= ' ' || *c >= 0x7f || strchr("()<>@,;\\\"/[]?={}", *c) != NULL)
            return false;
    }
    return *name != '\0';
}

static const char *read_header(struct arena *arena, char *line, struct response *response)
{
    char *value = line;
    const char *name = string_trim(strsep(&value, ":"));
    if (value == NULL || !is_header_name(name))
        return "a line before the first blank one is not a header";
    value = string_trim(value);
    if (string_is(name, "Status"))
        return read_status(value, response);
    *ARENA_APPEND(arena, &response->headers) = (struct header){name, value};
    return NULL;
}

/* Joins a line that starts with white space to the one before, and blanks carriage returns. */
static void unfold(char *head)
{
    for (char *c = head; (c = strpbrk(c, "\r\n")) != NULL; c++) {
        if (*c == '\r' || c[1] == ' ' || c[1] == '\t')
            *c = ' ';
    }
}

const char *head_parse(struct arena *arena, const char *bytes, size_t size,
                       struct response *response)
{
    *response = (struct response){0};
    if (memchr(bytes, '\0', size) != NULL)
        return "its head has a NUL byte";
    char *rest = arena_copy(arena, bytes, size);
    unfold(rest);
    const bool is_nph = strncmp(rest, "HTTP/", 5) == 0;
    const char *problem = NULL;
    if (is_nph) {
        char *line = strsep(&rest, "\n");
        problem = read_status(string_trim(line + strcspn(line, " ")), response);
    }
    for (char *line; problem == NULL && (line = strsep(&rest, "\n")) != NULL;) {
        if (*(line = string_trim(line)) != '\0')
            problem = read_header(arena, line, response);
    }
    if (is_nph) /* the web server has the connection, not the script */
        response_remove_header(response, "Connection");
    if (!response->status_given)
        response->status = response_header(response, "Location") != NULL ? 302 : 200;
    if (response->reason == NULL || *response->reason == '\0')
        response->reason = status_reason(response->status);
    return problem;
}
