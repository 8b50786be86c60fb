#include "request/request.h"

#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "request/accept.h"
#include "request/glob.h"
#include "util/file.h"
#include "util/number.h"
#include "util/text.h"

static int hex_value(char digit)
{
    return digit <= '9' ? digit - '0' : ascii_lower(digit) - 'a' + 10;
}

size_t percent_decode(char *text, bool plus_is_space)
{
    size_t size = 0;
    for (const char *in = text; *in != '\0'; in++) {
        if (in[0] == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2])) {
            text[size++] = (char)(hex_value(in[1]) << 4 | hex_value(in[2]));
            in += 2;
        } else {
            text[size++] = (char)(*in == '+' && plus_is_space ? ' ' : *in);
        }
    }
    text[size] = '\0';
    return size;
}

size_t token_size(const char *text)
{
    size_t size = 0;
    while (text[size] > ' ' && text[size] < 0x7f && !strchr("()<>@,;:\\\"/[]?={}", text[size]))
        size++;
    return size;
}

char *unquoted(char *text)
{
    text = string_trim(text);
    const size_t size = strlen(text);
    if (size < 2 || text[0] != '"' || text[size - 1] != '"')
        return text;
    text[size - 1] = '\0';
    return text + 1;
}

const char *header_param(struct arena *arena, const char *header)
{
    const bool bare = string_is(header, "Content-Type") || string_is(header, "Content-Length");
    char *name = arena_printf(arena, "%s%s", bare ? "" : "HTTP_", header);
    for (char *c = name; *c != '\0'; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return name;
}

const char *request_next_param(const struct request *request, const char *name, size_t *cursor)
{
    const size_t size = strlen(name);
    while (request->params[*cursor] != nullptr) {
        const char *param = request->params[(*cursor)++];
        if (param[0] == name[0] && strncmp(param, name, size) == 0 && param[size] == '=')
            return param + size + 1;
    }
    return nullptr;
}

const char *request_param(const struct request *request, const char *name)
{
    const char *last = nullptr;
    size_t cursor = 0;
    for (const char *value; (value = request_next_param(request, name, &cursor)) != nullptr;)
        last = value;
    return last != nullptr && *last != '\0' ? last : nullptr;
}

const char *request_first_param(const struct request *request, const char *name)
{
    return request_next_param(request, name, &(size_t){});
}

const char *param_before_redirects(const char *param)
{
    for (const char *rest; (rest = string_after(param, "REDIRECT_")) != nullptr;)
        param = rest;
    return param;
}

static const char *param_or(const struct request *request, const char *name, const char *otherwise)
{
    const char *value = request_param(request, name);
    return value != nullptr ? value : otherwise;
}

const char *request_host(const struct request *request)
{
    const char *host = param_or(request, "HTTP_HOST", param_or(request, "SERVER_NAME", ""));
    size_t size =
        host[0] == '[' ? min_size(strcspn(host, "]") + 1, strlen(host)) : strcspn(host, ":");
    while (size > 0 && host[size - 1] == '.')
        size--;
    return arena_copy(request->arena, host, size);
}

enum web_server request_server(const struct request *request)
{
    const char *software = param_or(request, "SERVER_SOFTWARE", "");
    if (string_after(software, "Apache") || request_param(request, "CONTEXT_DOCUMENT_ROOT"))
        return SERVER_APACHE;
    if (string_after(software, "nginx") || string_after(software, "Angie") ||
        string_after(software, "Tengine"))
        return SERVER_NGINX;
    return string_after(software, "lighttpd") ? SERVER_LIGHTTPD : SERVER_OTHER;
}

bool request_runs(struct request *request, const char *glob)
{
    if (glob == nullptr || request->program == nullptr || glob_matches(glob, request->program))
        return true;
    if (request->linked_program == nullptr) {
        char target[PATH_MAX];
        const bool found = realpath(request->program, target) != nullptr;
        request->linked_program = found ? arena_string(request->arena, target) : "";
    }
    return glob_matches(glob, request->linked_program);
}

/* Browsers send Sec-Fetch headers only over HTTPS, and text browsers never do. */
static bool is_navigation(const struct request *request)
{
    static const char *const windows[] = {"document", "iframe", "frame", nullptr};
    const char *destination = request_param(request, "HTTP_SEC_FETCH_DEST");
    if (destination == nullptr)
        return !string_is(param_or(request, "HTTP_X_REQUESTED_WITH", ""), "XMLHttpRequest");
    if (string_is(destination, "empty")) /* a service worker may have passed it on */
        return string_is(param_or(request, "HTTP_SEC_FETCH_MODE", ""), "navigate");
    return string_index(destination, windows, strcasecmp) >= 0;
}

/* No browser names these when it asks for a page. */
static bool takes_feeds(const struct request *request)
{
    const char *accept = param_or(request, "HTTP_ACCEPT", "");
    return strcasestr(accept, "rss") || strcasestr(accept, "atom") || strcasestr(accept, "json");
}

bool request_wants_page(const struct request *request)
{
    return string_is(request->method, "GET") && accept_format(request) == FORMAT_HTML &&
           is_navigation(request) && !takes_feeds(request);
}

bool request_is_for_robots(const struct request *request)
{
    return strcmp(param_or(request, "REQUEST_URI", ""), "/robots.txt") == 0;
}

long long request_content_length(const struct request *request)
{
    const char *length = request_param(request, "CONTENT_LENGTH");
    return length != nullptr ? max64(strtoll(length, nullptr, 10), -1) : -1;
}

static void add_path(struct request *request, const char *start, size_t size, const char *rest,
                     bool encoded)
{
    const size_t rest_size = strlen(rest);
    char *path = arena_alloc(request->arena, size + rest_size + 2);
    path[0] = '/';
    memcpy(mempcpy(path + 1, start, size), rest, rest_size + 1);
    if (encoded)
        percent_decode(path, false);
    path_normalize(path);
    if (request->path_count > 0 && strcmp(request->paths[0], path) == 0)
        return;
    assert(request->path_count < COUNT_OF(request->paths));
    request->paths[request->path_count++] = path;
    request->segments |= path_segments(path);
}

/* Apache passes on a target such as http://host/path as it came. */
static const char *skip_origin(const char *uri)
{
    const char *after_scheme = uri + strcspn(uri, ":/?");
    if (strncmp(after_scheme, "://", 3) != 0)
        return uri;
    return after_scheme + 3 + strcspn(after_scheme + 3, "/?");
}

const char *request_target(const struct request *request)
{
    const char *uri = request_param(request, "REQUEST_URI");
    if (uri != nullptr)
        return skip_origin(uri);
    struct text target = {};
    text_printable(&target, request->paths[0], " %?#\\");
    if (*request->query != '\0')
        text_printf(&target, "?%s", request->query);
    return text_keep(&target, request->arena);
}

bool request_refers_to_itself(const struct request *request)
{
    const char *referrer = param_or(request, "HTTP_REFERER", "");
    const char *target = request_target(request);
    const char *path = skip_origin(referrer);
    const size_t size = strlen(target);
    if (strncmp(path, target, size) != 0 || path[size + strspn(path + size, "?&")] != '\0')
        return false;
    /* A proxy may have changed the host. But a link from another site gives "/" for its path. */
    return size > 1 || strcasestr(referrer, request_host(request)) != nullptr;
}

bool request_follows_own_link(const struct request *request)
{
    const char *referrer = request_param(request, "HTTP_REFERER");
    const char *scheme_end = referrer != nullptr ? strstr(referrer, "://") : nullptr;
    const char *rest =
        scheme_end != nullptr ? string_after(scheme_end + 3, request_host(request)) : nullptr;
    return rest != nullptr && (*rest == '/' || *rest == ':');
}

void request_init(struct request *request, struct arena *arena, const char *const *params,
                  bool uri_only)
{
    *request = (struct request){.arena = arena, .params = params};
    request->method = param_or(request, "REQUEST_METHOD", "GET");

    const char *uri = skip_origin(param_or(request, "REQUEST_URI", ""));
    if (*uri != '\0' || uri_only)
        add_path(request, uri, strcspn(uri, "?#"), "", true);
    const char *mark = strchr(uri, '?');
    request->query = mark != nullptr ? mark + 1 : "";
    if (uri_only)
        return;

    const char *script = param_or(request, "SCRIPT_NAME", "");
    const char *path_info = param_or(request, "PATH_INFO", "");
    if (*script != '\0' || *path_info != '\0' || request->path_count == 0)
        add_path(request, script, strlen(script), path_info, false);
    /* A rewrite can add fields, so this is the query that the app will see. */
    request->query = param_or(request, "QUERY_STRING", request->query);
}

static bool is_past_limit(const struct body *body, long long size)
{
    return body->most > 0 && size > body->most;
}

bool request_is_too_large(const struct request *request)
{
    const struct body *body = &request->body;
    return body->most > 0 &&
           is_past_limit(body, max64(body->taken, request_content_length(request)));
}

static ssize_t read_source(struct body *body, char *buffer, size_t size)
{
    if (is_past_limit(body, body->taken))
        return -1;
    if (body->ended || body->source.read == nullptr)
        return body->broken ? -1 : 0;
    const ssize_t got = body->source.read(body->source.context, buffer, size);
    body->ended = got <= 0;
    body->broken = got < 0;
    body->taken += max64(got, 0);
    return is_past_limit(body, body->taken) ? -1 : got;
}

void request_read_ahead(struct request *request, size_t size)
{
    struct body *body = &request->body;
    if (body->ended || body->ahead_size >= size)
        return;
    char *buffer = arena_alloc(request->arena, size);
    if (body->ahead_size > 0)
        memcpy(buffer, body->ahead, body->ahead_size);
    body->ahead = buffer;
    ssize_t got = 0;
    while (body->ahead_size < size &&
           (got = read_source(body, buffer + body->ahead_size, size - body->ahead_size)) > 0)
        body->ahead_size += (size_t)got;
}

bool request_has_body(struct request *request)
{
    if (request_content_length(request) > 0)
        return true;
    if (request->body.source.read == nullptr) /* only deciding: the length may have been withheld */
        return request_param(request, "CONTENT_TYPE") != nullptr ||
               string_is(request->method, "POST");
    request_read_ahead(request, 1);
    return request->body.ahead_size > 0 || request->body.broken;
}

ssize_t request_read(struct request *request, char *buffer, size_t size)
{
    struct body *body = &request->body;
    if (body->ahead_size == 0)
        return read_source(body, buffer, size);
    size = min_size(size, body->ahead_size);
    memcpy(buffer, body->ahead, size);
    body->ahead += size;
    body->ahead_size -= size;
    return (ssize_t)size;
}
