#include "app/script.h"

#include <string.h>

#include "util/file.h"

/* Apache's mod_proxy_fcgi puts its own URL in front, unless told that we are GENERIC. */
static const char *without_proxy_url(const char *filename)
{
    const char *rest = string_after(filename, "proxy:fcgi://");
    return rest != NULL ? strchrnul(rest, '/') : filename;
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
    if (last != NULL && last != first)
        script->fastcgi_path = path_resolve(arena, "/", without_proxy_url(last));
}

/* The script is the first part of root and name that is no folder. The rest is PATH_INFO. */
static void from_root(struct arena *arena, const char *root, const char *name,
                      struct script *script)
{
    char *path = arena_printf(arena, "%s%s", root, name);
    char *own = path + strlen(root);
    size_t size = 0;
    for (struct stat status; name[size] != '\0'; own[size] = name[size]) {
        size += 1 + strcspn(name + size + 1, "/");
        own[size] = '\0';
        if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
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

struct script script_named_by(const struct request *request, const char *self)
{
    const struct script none = {.path = "", .as_named = "", .fastcgi_path = ""};
    struct script script = none;
    const char *filename = request_first_param(request, "SCRIPT_FILENAME");
    const char *root = request_first_param(request, "DOCUMENT_ROOT");
    const char *name = request_first_param(request, "SCRIPT_NAME");
    if (filename != NULL)
        from_filename(request, filename, &script);
    else if (root != NULL && name != NULL)
        from_root(request->arena, root, name, &script);
    return self != NULL && file_identity(script.as_named) == file_identity(self) ? none : script;
}
