#include "app/environment.h"

#include <stdlib.h>
#include <string.h>

struct variable {
    char *text;
    size_t name_size;
    size_t order;
    bool from_request;
};

struct variables {
    struct variable *items;
    size_t count;
};

static bool is_withheld(const char *param)
{
    /* A client's Proxy header would steer the app's own requests (httpoxy). */
    static const char *const prefixes[] = {"HTTP_PROXY=", "FCGI_ROLE=", "FCGILIMIT_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (string_after(param, prefixes[i]) != NULL)
            return true;
    }
    return false;
}

static void add(struct arena *arena, struct variables *variables, const char *text,
                bool from_request)
{
    const struct variable variable = {arena_string(arena, text), strcspn(text, "="),
                                      variables->count, from_request};
    if (text[variable.name_size] == '=')
        *ARENA_APPEND(arena, variables) = variable;
}

static bool same_name(const struct variable *a, const struct variable *b)
{
    return a->name_size == b->name_size && memcmp(a->text, b->text, a->name_size) == 0;
}

static int compare_variables(const void *first, const void *second)
{
    const struct variable *a = first;
    const struct variable *b = second;
    if (same_name(a, b))
        return a->order < b->order ? -1 : 1;
    return strcmp(a->text, b->text);
}

/* The last value stands, but a header that came on several lines is joined, as RFC 3875 asks. */
static char *merge(struct arena *arena, const struct variable *first, const struct variable *last)
{
    if (first == last || !last->from_request || strncmp(last->text, "HTTP_", 5) != 0 ||
        string_after(last->text, "HTTP_HOST=") != NULL)
        return last->text;
    struct text joined = {0};
    text_put(&joined, first->text);
    while (first++ < last) {
        text_put(&joined, string_after(first->text, "HTTP_COOKIE=") != NULL ? "; " : ", ");
        text_put(&joined, first->text + first->name_size + 1);
    }
    return text_keep(&joined, arena);
}

struct environment environment_for(const struct app_call *call)
{
    struct arena *arena = call->request->arena;
    struct variables variables = {0};
    if (call->app->cgi != NULL) /* nginx and lighttpd send none */
        add(arena, &variables, "PATH=/usr/local/bin:/usr/bin:/bin", false);
    for (const char *const *param = call->request->params; *param != NULL; param++) {
        if (!is_withheld(*param))
            add(arena, &variables, *param, true);
    }
    for (size_t i = 0; i < call->app->env.count; i++)
        add(arena, &variables, call->app->env.items[i], false);
    for (size_t i = 0; i < call->extra_env.count; i++)
        add(arena, &variables, call->extra_env.items[i], false);

    struct environment environment = {0};
    if (variables.count > 0)
        qsort(variables.items, variables.count, sizeof *variables.items, compare_variables);
    for (size_t first = 0, last = 0; first < variables.count; first = ++last) {
        while (last + 1 < variables.count &&
               same_name(&variables.items[first], &variables.items[last + 1]))
            last++;
        *ARENA_APPEND(arena, &environment) =
            merge(arena, &variables.items[first], &variables.items[last]);
    }
    return environment;
}

static char **find(const struct environment *environment, const char *name)
{
    const size_t size = strlen(name);
    for (size_t i = 0; i < environment->count; i++) {
        if (strncmp(environment->items[i], name, size) == 0 && environment->items[i][size] == '=')
            return &environment->items[i];
    }
    return NULL;
}

const char *environment_get(const struct environment *environment, const char *name)
{
    char **variable = find(environment, name);
    return variable != NULL ? *variable + strlen(name) + 1 : NULL;
}

void environment_set(struct arena *arena, struct environment *environment, const char *name,
                     const char *value)
{
    char **variable = find(environment, name);
    *(variable != NULL ? variable : ARENA_APPEND(arena, environment)) =
        arena_printf(arena, "%s=%s", name, value);
}
