/* The variables and arguments that an app is given: those that the bare server would give it. */
#include <string.h>
#include <unistd.h>

#include "app/driver.h"
#include "request/cookies.h"

enum { ARGUMENTS_MAX = 4096 };

static bool same_name(const char *variable, const char *other)
{
    const size_t size = strcspn(variable, "=");
    return strncmp(variable, other, size) == 0 && (other[size] == '=' || other[size] == '\0');
}

static bool is_among(const char *variable, const char *const *others, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (*variable == *others[i] && same_name(variable, others[i]))
            return true;
    }
    return false;
}

/* A client's Proxy header would steer the app's own requests (httpoxy). */
static bool is_withheld(const char *param)
{
    return string_after(param, "HTTP_PROXY=") != nullptr ||
           string_after(param, "FCGI_ROLE=") != nullptr ||
           string_after(param_before_redirects(param), "FCGILIMIT_") != nullptr;
}

static void add_param(struct arena *arena, struct strings *variables, const char *param)
{
    const char *cookies = string_after(param, "HTTP_COOKIE=");
    if (cookies != nullptr && strstr(cookies, COOKIE_VISITOR) != nullptr) {
        cookies = cookies_without_ours(arena, cookies);
        if (*cookies == '\0')
            return;
        param = arena_printf(arena, "HTTP_COOKIE=%s", cookies);
    }
    *ARENA_APPEND(arena, variables) = param;
}

static void append_all(struct arena *arena, struct strings *list, struct strings more)
{
    for (size_t i = 0; i < more.count; i++)
        *ARENA_APPEND(arena, list) = more.items[i];
}

/* Of two with one name, the later stands. */
static struct strings overrides_for(const struct app_call *call)
{
    struct arena *arena = call->request->arena;
    struct strings overrides = {};
    /* A second, empty REMOTE_USER tells nginx not to pass on a name that it never checked. */
    const char *first_user = request_first_param(call->request, "REMOTE_USER");
    const char *user = request_param(call->request, "REMOTE_USER");
    if (first_user != nullptr && first_user != user)
        *ARENA_APPEND(arena, &overrides) = arena_printf(arena, "REMOTE_USER=%s", user ? user : "");
    append_all(arena, &overrides, call->route->params);
    append_all(arena, &overrides, call->route->app->env);
    append_all(arena, &overrides, call->extra_env);
    return overrides;
}

static void add_unless_set(struct arena *arena, struct strings *variables, const char *variable)
{
    if (!is_among(variable, variables->items, variables->count))
        *ARENA_APPEND(arena, variables) = variable;
}

/* fcgiwrap hands on all of its own environment. This is the part that can hold no secret. */
static void add_inherited(struct arena *arena, struct strings *variables)
{
    static const char *const names[] = {"PATH", "HOME",     "USER", "LOGNAME", "SHELL",
                                        "LANG", "LANGUAGE", "TZ",   "TMPDIR"};
    for (char **own = environ; *own != nullptr; own++) {
        if (is_among(*own, names, COUNT_OF(names)) || string_after(*own, "LC_") != nullptr)
            add_unless_set(arena, variables, *own);
    }
}

const char **environment_for(const struct app_call *call)
{
    struct arena *arena = call->request->arena;
    const struct strings overrides = overrides_for(call);
    struct strings variables = {};
    /* A name that came twice stays so: programs differ in which one they take. */
    for (const char *const *param = call->request->params; *param != nullptr; param++) {
        if (strchr(*param, '=') != nullptr && !is_withheld(*param) &&
            !is_among(*param, overrides.items, overrides.count))
            add_param(arena, &variables, *param);
    }
    for (size_t i = 0; i < overrides.count; i++) {
        const char *variable = overrides.items[i];
        if (strchr(variable, '=') != nullptr &&
            !is_among(variable, overrides.items + i + 1, overrides.count - i - 1))
            *ARENA_APPEND(arena, &variables) = variable;
    }
    if (call->route->app->cgi != nullptr) {
        const enum web_server server = request_server(call->request);
        if (server != SERVER_APACHE && server != SERVER_LIGHTTPD) /* which have CGI of their own */
            add_inherited(arena, &variables);
        add_unless_set(arena, &variables, "PATH=/usr/local/bin:/usr/bin:/bin");
    }
    *ARENA_APPEND(arena, &variables) = nullptr;
    return variables.items;
}

static char *escaped_for_shell(struct arena *arena, const char *word)
{
    struct text escaped = {};
    for (; *word != '\0'; word++) {
        if (strchr("&;`'\"|*?~<>^()[]{}$\\\n", *word) != nullptr)
            text_put(&escaped, "\\");
        text_add(&escaped, word, 1);
    }
    return text_keep(&escaped, arena);
}

/* A query with no "=" is a list of words (RFC 3875, section 4.4). Only Apache passes them on. */
static void add_search_words(const struct request *request, struct strings *arguments)
{
    const char *query = request_param(request, "QUERY_STRING");
    if (query == nullptr || strchr(query, '=') != nullptr ||
        request_server(request) != SERVER_APACHE)
        return;
    char *rest = arena_string(request->arena, query);
    for (char *word; arguments->count < ARGUMENTS_MAX && (word = strsep(&rest, "+")) != nullptr;) {
        if (percent_decode(word, false) > 0)
            *ARENA_APPEND(request->arena, arguments) = escaped_for_shell(request->arena, word);
    }
}

const char **arguments_for(const struct app_call *call)
{
    struct arena *arena = call->request->arena;
    struct strings arguments = {};
    if (call->route->interpreter != nullptr)
        *ARENA_APPEND(arena, &arguments) = call->route->interpreter;
    *ARENA_APPEND(arena, &arguments) = call->route->script;
    add_search_words(call->request, &arguments);
    *ARENA_APPEND(arena, &arguments) = nullptr;
    return arguments.items;
}
