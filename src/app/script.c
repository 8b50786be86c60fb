#include "app/script.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"

static bool lies_in(const char *path, const char *folder)
{
    const size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

/* The server and the config may spell the folder through different symlinks. */
static bool is_inside(struct arena *arena, const char *script, const char *folder)
{
    if (lies_in(script, folder))
        return true;
    const uint64_t wanted = file_identity(folder);
    for (const char *above = script; strcmp(above, "/") != 0;) {
        above = path_folder(arena, above);
        if (file_identity(above) == wanted)
            return true;
    }
    return false;
}

/* Apache's mod_proxy_fcgi puts its own URL in front, unless told that we are GENERIC. */
static const char *without_proxy_url(const char *filename)
{
    const char *rest = string_after(filename, "proxy:fcgi://");
    return rest != NULL ? strchrnul(rest, '/') : filename;
}

/* The server ran fcgilimit.cgi for a whole folder, so PATH_INFO starts with the script's name. */
static const char *split_path_info(struct relay *relay, struct environment *environment)
{
    struct arena *arena = relay->call->request->arena;
    const char *folder = relay->call->app->cgi;
    const char *info = environment_get(environment, "PATH_INFO");
    const char *name = environment_get(environment, "SCRIPT_NAME");
    const char *script = folder;
    const char *rest = info = info != NULL ? info : "";
    for (struct stat status;
         *rest != '\0' && stat(script, &status) == 0 && S_ISDIR(status.st_mode);) {
        rest = strchrnul(rest + 1, '/');
        script =
            path_resolve(arena, folder, arena_printf(arena, ".%.*s", (int)(rest - info), info));
    }
    environment_set(arena, environment, "SCRIPT_NAME",
                    arena_printf(arena, "%s%.*s", name ? name : "", (int)(rest - info), info));
    environment_set(arena, environment, "PATH_INFO", rest);
    return script;
}

static bool is_self(const struct relay *relay, const char *path)
{
    const char *self = relay->call->self;
    return self != NULL && file_identity(path) == file_identity(self);
}

static const char *find_in_folder(struct relay *relay, struct environment *environment)
{
    struct arena *arena = relay->call->request->arena;
    const char *folder = relay->call->app->cgi;
    const char *filename = environment_get(environment, "SCRIPT_FILENAME");
    if (filename == NULL || *filename == '\0') {
        relay_fail(relay, 403, "it is a folder, and the web server sent no SCRIPT_FILENAME");
        return NULL;
    }
    const char *script = path_resolve(arena, "/", without_proxy_url(filename));
    if (is_self(relay, script))
        script = split_path_info(relay, environment);
    relay->name = script;
    if (is_inside(arena, script, folder))
        return script;
    relay_fail(relay, 403, "it is not in the app's folder, %s", folder);
    return NULL;
}

static bool can_run(struct relay *relay, const char *script, struct stat *status)
{
    if (stat(script, status) != 0)
        relay_fail(relay, errno == EACCES ? 403 : 404, "%s", strerror(errno));
    else if (S_ISDIR(status->st_mode) && script == relay->call->app->cgi)
        return true;
    else if (!S_ISREG(status->st_mode) || (status->st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0)
        relay_fail(relay, 403, "it is not an executable file");
    else if (is_self(relay, script))
        relay_fail(relay, 403, "fcgilimit.cgi does not run itself");
    return !relay->stopped;
}

const char *script_find(struct relay *relay, struct environment *environment)
{
    const char *script = relay->call->app->cgi;
    struct stat status;
    if (!can_run(relay, script, &status))
        return NULL;
    if (S_ISDIR(status.st_mode)) {
        script = find_in_folder(relay, environment);
        if (script == NULL || !can_run(relay, script, &status))
            return NULL;
    }
    if (S_ISDIR(status.st_mode)) {
        relay_fail(relay, 403, "the request names no script in this folder");
        return NULL;
    }
    environment_set(relay->call->request->arena, environment, "SCRIPT_FILENAME", script);
    return script;
}
