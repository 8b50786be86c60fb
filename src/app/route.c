#include "app/route.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "app/script.h"
#include "request/glob.h"
#include "util/file.h"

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
    return NULL;
}

const struct app *route_spare_app(const struct config *config)
{
    const struct app *only = NULL;
    for (size_t i = 0; i < config->apps.count; i++) {
        if (config->apps.items[i].fastcgi != NULL && only != NULL)
            return NULL;
        if (config->apps.items[i].fastcgi != NULL)
            only = &config->apps.items[i];
    }
    return only != NULL && only->scripts.count == 0 ? only : NULL;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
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
    if (app->cgi != NULL)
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
    const uint64_t wanted = app->cgi != NULL ? file_identity(app->cgi) : 0;
    char path[PATH_MAX];
    if (wanted == 0 || memccpy(path, script->path, '\0', sizeof path) == NULL)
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
    const struct app *closest = NULL;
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
        if (app->cgi != NULL && path_is_within(script->path, app->cgi))
            return true;
    }
    return false;
}

static const struct app *app_by_script(const struct config *config, struct request *request,
                                       const struct script *script)
{
    const struct app *app = closest_app(config, request, script, closeness_by_name);
    if (app == NULL)
        app = closest_app(config, request, script, closeness_by_link);
    if (app != NULL || lies_among_cgi(config, script))
        return app;
    /* PHP would print any other file, so only the unnamed [app] is given those. */
    app = route_spare_app(config);
    const bool fits = app != NULL && (*app->name == '\0' || is_php(script->fastcgi_path));
    return fits && accepts(app, request) ? app : NULL;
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
    if (!S_ISREG(status.st_mode) || (!is_executable && route.interpreter == NULL))
        return failed(route, 403,
                      "it is not an executable file, and the app has no interpreter for it");
    if (self != NULL && identity == file_identity(self))
        return failed(route, 403, "fcgilimit.cgi does not run itself");
    return route;
}

static struct route to_script(const struct app *app, const struct script *script, const char *self)
{
    if (app->fastcgi != NULL)
        return (struct route){.app = app, .script = script->fastcgi_path};
    const struct route route = {.app = app, .script = script->path, .params = script->params};
    return check_runnable(route, script->as_named, self);
}

/* The server has named the app, and so has named the program if the app is just one. */
static struct route to_app(struct arena *arena, const struct app *app, const struct script *script,
                           const char *self)
{
    struct route route = {.app = app, .script = script->path};
    if (app->cgi != NULL && !is_folder(app->cgi)) {
        route.script = app->cgi;
        *ARENA_APPEND(arena, &route.params) = arena_printf(arena, "SCRIPT_FILENAME=%s", app->cgi);
        return check_runnable(route, app->cgi, self);
    }
    const bool takes_any = app->fastcgi != NULL && app->scripts.count == 0;
    if (takes_any || closeness_by_name(app, script) > 0 || closeness_by_link(app, script) > 0)
        return to_script(app, script, self);
    return failed(route, 403,
                  *script->path == '\0' ? "the web server named no script for the [app] to run"
                                        : "the [app] that the web server named does not cover it");
}

/* lighttpd cannot add a param without hiding the site's own, but can tell a worker that it starts.
 */
static const char *app_named_by_server(const struct request *request)
{
    const char *name = request_param(request, "FCGILIMIT_APP");
    return name != NULL ? name : getenv("FCGILIMIT_APP");
}

struct route route_find(const struct config *config, struct request *request, const char *self)
{
    const struct script script = script_named_by(request, self);
    const struct route nowhere = {.script = script.path};
    const char *name = app_named_by_server(request);
    if (name == NULL && *script.path != '\0') {
        const struct app *app = app_by_script(config, request, &script);
        return app != NULL ? to_script(app, &script, self)
                           : failed(nowhere, 403, "no [app] in the config covers it");
    }
    const struct app *app = config_app(config, name != NULL ? name : "");
    if (app == NULL && name != NULL)
        return failed(nowhere, 500,
                      arena_printf(request->arena, "FCGILIMIT_APP is %s, and there is no [app %s]",
                                   name, name));
    if (app == NULL || !accepts(app, request))
        return failed(nowhere, 404,
                      "no [app] is for this request; see SCRIPT_FILENAME and FCGILIMIT_APP");
    return to_app(request->arena, app, &script, self);
}
