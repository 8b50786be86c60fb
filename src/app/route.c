#include "app/route.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "request/glob.h"
#include "util/file.h"

/* The file that the web server names for a request, found as fcgiwrap finds it. */
struct script {
    const char *path;     /* with "." and ".." resolved; "" if the server names none */
    const char *as_named; /* which may be no file at all where `path` is one, as in "a.cgi/" */
    /* Of two SCRIPT_FILENAME, fcgiwrap takes the first, and PHP this one. */
    const char *fastcgi_path;
    struct strings params; /* what a CGI program must be told in place of the server's */
};

/* Apache's mod_proxy_fcgi puts its own URL in front, unless told that we are GENERIC. */
static const char *without_proxy_url(const char *filename)
{
    const char *rest = string_after(filename, "proxy:fcgi://");
    return rest != nullptr ? strchrnul(rest, '/') : filename;
}

static void name_file(struct arena *arena, struct script *script, const char *name)
{
    script->as_named = *name == '/' ? name : arena_printf(arena, "/%s", name);
    script->path = script->fastcgi_path = path_resolve(arena, "/", name);
}

static void from_filename(const struct request *request, const char *first, struct script *script)
{
    struct arena *arena = request->arena;
    const char *name = without_proxy_url(first);
    name_file(arena, script, name);
    if (name != first)
        *ARENA_APPEND(arena, &script->params) = arena_printf(arena, "SCRIPT_FILENAME=%s", name);
    const char *last = request_param(request, "SCRIPT_FILENAME");
    if (last != nullptr && last != first)
        script->fastcgi_path = path_resolve(arena, "/", without_proxy_url(last));
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* The script is the first part of root and name that is no folder. The rest is PATH_INFO. */
static void from_root(struct arena *arena, const char *root, const char *name,
                      struct script *script)
{
    char *path = arena_printf(arena, "%s%s", root, name);
    char *own = path + strlen(root);
    size_t size = 0;
    for (; name[size] != '\0'; own[size] = name[size]) {
        size += 1 + strcspn(name + size + 1, "/");
        own[size] = '\0';
        if (!is_folder(path))
            break;
    }
    name_file(arena, script, path);
    script->fastcgi_path = path_resolve(arena, "/", arena_printf(arena, "%s%s", root, name));
    const bool has_rest = name[size] != '\0';
    *ARENA_APPEND(arena, &script->params) =
        has_rest ? arena_printf(arena, "PATH_INFO=%s", name + size) : "PATH_INFO";
    if (has_rest)
        *ARENA_APPEND(arena, &script->params) = arena_printf(arena, "SCRIPT_NAME=%s", own);
}

/* `self`, if not nullptr, is this program: a server that names it has named no script. */
static struct script script_named_by(const struct request *request, const char *self)
{
    const struct script none = {.path = "", .as_named = "", .fastcgi_path = ""};
    struct script script = none;
    const char *filename = request_first_param(request, "SCRIPT_FILENAME");
    const char *root = request_first_param(request, "DOCUMENT_ROOT");
    const char *name = request_first_param(request, "SCRIPT_NAME");
    if (filename != nullptr)
        from_filename(request, filename, &script);
    else if (root != nullptr && name != nullptr)
        from_root(request->arena, root, name, &script);
    return self != nullptr && file_identity(script.as_named) == file_identity(self) ? none : script;
}

static struct route failed(struct route route, int status, const char *reason)
{
    route.failure = status;
    route.reason = reason;
    return route;
}

const char *route_interpreter(const struct app *app, const char *script)
{
    const size_t size = strlen(script);
    for (size_t i = 0; i < app->interpreter.count; i++) {
        const char *suffix = app->interpreter.items[i].suffix;
        if (strlen(suffix) <= size && strcmp(script + size - strlen(suffix), suffix) == 0)
            return app->interpreter.items[i].program;
    }
    return nullptr;
}

const struct app *route_spare_app(const struct config *config)
{
    const struct app *only = nullptr;
    for (size_t i = 0; i < config->apps.count; i++) {
        if (config->apps.items[i].fastcgi != nullptr && only != nullptr)
            return nullptr;
        if (config->apps.items[i].fastcgi != nullptr)
            only = &config->apps.items[i];
    }
    return only != nullptr && only->scripts.count == 0 ? only : nullptr;
}

/* `match` can only keep an app from a request, and a client gains nothing by doubt. */
static bool accepts(const struct app *app, struct request *request)
{
    for (size_t i = 0; i < request->path_count; i++) {
        if (patterns_match(&app->match, request, request->paths[i], DOUBT_FAILS))
            return true;
    }
    return app->match.count == 0;
}

/* The length of the path by which the app covers the script, up to any wildcard; 0 if none does. */
static size_t closeness_by_name(const struct app *app, const struct script *script)
{
    if (app->cgi != nullptr)
        return path_is_within(script->path, app->cgi) ? strlen(app->cgi) : 0;
    size_t closest = 0;
    for (size_t i = 0; i < app->scripts.count; i++) {
        const size_t size = strcspn(app->scripts.items[i], "*");
        if (size > closest && glob_covers(app->scripts.items[i], script->fastcgi_path))
            closest = size;
    }
    return closest;
}

/* The server and the config may spell a program or a folder through different symlinks. */
static size_t closeness_by_link(const struct app *app, const struct script *script)
{
    const uint64_t wanted = app->cgi != nullptr ? file_identity(app->cgi) : 0;
    char path[PATH_MAX];
    if (wanted == 0 || memccpy(path, script->path, '\0', sizeof path) == nullptr)
        return 0;
    for (; *path != '\0'; *strrchr(path, '/') = '\0') {
        if (file_identity(path) == wanted)
            return strlen(path);
    }
    return 0;
}

static const struct app *closest_app(const struct config *config, struct request *request,
                                     const struct script *script,
                                     size_t (*closeness)(const struct app *, const struct script *))
{
    const struct app *closest = nullptr;
    size_t best = 0;
    for (size_t i = 0; i < config->apps.count; i++) {
        const struct app *app = &config->apps.items[i];
        const size_t own = closeness(app, script);
        if (own > best && accepts(app, request)) {
            closest = app;
            best = own;
        }
    }
    return closest;
}

static bool is_php(const char *path)
{
    return glob_covers("/**/*.php", path) || glob_covers("/**/*.phtml", path) ||
           glob_covers("/**/*.phar", path);
}

static bool lies_among_cgi(const struct config *config, const struct script *script)
{
    for (size_t i = 0; i < config->apps.count; i++) {
        const struct app *app = &config->apps.items[i];
        assert(app != nullptr);
        if (app->cgi != nullptr && path_is_within(script->path, app->cgi))
            return true;
    }
    return false;
}

static const struct app *app_by_script(const struct config *config, struct request *request,
                                       const struct script *script)
{
    const struct app *app = closest_app(config, request, script, closeness_by_name);
    if (app == nullptr)
        app = closest_app(config, request, script, closeness_by_link);
    if (app != nullptr || lies_among_cgi(config, script))
        return app;
    /* PHP would print any other file, so only the unnamed [app] is given those. */
    app = route_spare_app(config);
    const bool fits = app != nullptr && (*app->name == '\0' || is_php(script->fastcgi_path));
    return fits && accepts(app, request) ? app : nullptr;
}

static struct route check_runnable(struct route route, const char *as_named, const char *self)
{
    struct stat status;
    if (stat(as_named, &status) != 0)
        return failed(route, errno == EACCES ? 403 : 404, strerror(errno));
    const uint64_t identity = file_identity_of(&status);
    if (strcmp(as_named, route.script) != 0 && identity != file_identity(route.script))
        return failed(route, 403, "its name leads out of a symlink with \"..\"");
    route.interpreter = route_interpreter(route.app, route.script);
    const bool is_executable = (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
    if (!S_ISREG(status.st_mode) || (!is_executable && route.interpreter == nullptr))
        return failed(route, 403,
                      "it is not an executable file, and the app has no interpreter for it");
    if (self != nullptr && identity == file_identity(self))
        return failed(route, 403, "fcgilimit.cgi does not run itself");
    return route;
}

static struct route to_script(const struct app *app, const struct script *script, const char *self)
{
    if (app->fastcgi != nullptr)
        return (struct route){.app = app, .script = script->fastcgi_path};
    const struct route route = {.app = app, .script = script->path, .params = script->params};
    return check_runnable(route, script->as_named, self);
}

/* The server has named the app, and so has named the program if the app is just one. */
static struct route to_app(struct arena *arena, const struct app *app, const struct script *script,
                           const char *self)
{
    struct route route = {.app = app, .script = script->path};
    if (app->cgi != nullptr && !is_folder(app->cgi)) {
        route.script = app->cgi;
        *ARENA_APPEND(arena, &route.params) = arena_printf(arena, "SCRIPT_FILENAME=%s", app->cgi);
        return check_runnable(route, app->cgi, self);
    }
    const bool takes_any = app->fastcgi != nullptr && app->scripts.count == 0;
    if (takes_any || closeness_by_name(app, script) > 0 || closeness_by_link(app, script) > 0)
        return to_script(app, script, self);
    return failed(route, 403,
                  *script->path == '\0' ? "the web server named no script for the [app] to run"
                                        : "the [app] that the web server named does not cover it");
}

/* lighttpd cannot add a param without hiding the site's own, but can tell a worker it starts. */
static const char *app_named_by_server(const struct request *request)
{
    const char *name = request_param(request, "FCGILIMIT_APP");
    return name != nullptr ? name : getenv("FCGILIMIT_APP");
}

struct route route_find(const struct config *config, struct request *request, const char *self)
{
    const struct script script = script_named_by(request, self);
    const struct route nowhere = {.script = script.path};
    const char *name = app_named_by_server(request);
    if (name == nullptr && *script.path != '\0') {
        const struct app *app = app_by_script(config, request, &script);
        return app != nullptr ? to_script(app, &script, self)
                              : failed(nowhere, 403, "no [app] in the config covers it");
    }
    const struct app *app = config_app(config, name != nullptr ? name : "");
    if (app == nullptr && name != nullptr)
        return failed(nowhere, 500,
                      arena_printf(request->arena, "FCGILIMIT_APP is %s, and there is no [app %s]",
                                   name, name));
    if (app == nullptr || !accepts(app, request))
        return failed(nowhere, 404,
                      "no [app] is for this request; see SCRIPT_FILENAME and FCGILIMIT_APP");
    return to_app(request->arena, app, &script, self);
}
