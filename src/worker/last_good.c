#include "worker/last_good.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/store_paths.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/number.h"

enum { COPY_SIZE_MAX = 4 * SOURCE_SIZE_MAX, SETTLING_TRIES = 4 };

/* A broken file may no longer say where its store is, so the usual folder gets a copy too. */
static const char *store_path(const struct config *config, int which)
{
    return which == 0 ? config->store.path : STATE_FOLDER "/state.db";
}

/* Several configs can share a store, so the name tells whose copy it is. */
static const char *copy_path(struct arena *arena, const struct store_paths *paths,
                             const struct config *config)
{
    const char *source = config->sources.items[0].path;
    return arena_printf(arena, "%s-config-%08" PRIx32, paths->stem,
                        (uint32_t)hash_bytes(0, source, strlen(source)));
}

static bool read_copy(const struct config *config, int which, struct text *copy)
{
    struct arena arena = {0};
    const struct store_paths paths = store_paths_of(&arena, store_path(config, which));
    text_clear(copy);
    const bool found = file_read(copy_path(&arena, &paths, config), COPY_SIZE_MAX, copy);
    arena_free(&arena);
    return found;
}

static void write_copy(const struct config *config, int which, const struct text *bundle)
{
    struct arena arena = {0};
    const struct store_paths paths = store_paths_of(&arena, store_path(config, which));
    const char *path = copy_path(&arena, &paths, config);
    const char *draft = arena_printf(&arena, "%s.%d", path, (int)getpid());
    const int fd = store_paths_make_file(&paths, draft)
                       ? open(draft, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC)
                       : -1;
    if (fd >= 0) {
        if (!file_write_all(fd, bundle->bytes, bundle->size) || fsync(fd) != 0 ||
            rename(draft, path) != 0)
            unlink(draft);
        close(fd);
    }
    arena_free(&arena);
}

enum likeness { NO_COPY, SAME, DIFFERENT };

static enum likeness compare_with_copy(const struct config *config, struct text *bundle)
{
    struct text copy = {0};
    sources_bundle(&config->sources, bundle);
    enum likeness likeness = read_copy(config, 0, &copy) ? DIFFERENT : NO_COPY;
    if (copy.size == bundle->size && memcmp(copy.bytes, bundle->bytes, copy.size) == 0)
        likeness = SAME;
    text_free(&copy);
    return likeness;
}

void last_good_save(const struct config *config)
{
    struct text bundle = {0};
    if (compare_with_copy(config, &bundle) != SAME) {
        write_copy(config, 0, &bundle);
        if (strcmp(store_path(config, 0), store_path(config, 1)) != 0)
            write_copy(config, 1, &bundle);
    }
    text_free(&bundle);
}

static struct config *load_copy(const char *path, const struct config *beside)
{
    struct text copy = {0};
    struct config *config = NULL;
    for (int which = 0; which < 2 && config == NULL; which++) {
        config = read_copy(beside, which, &copy) ? config_load(path, &copy) : NULL;
        if (config != NULL && config->errors.size > 0) {
            config_free(config);
            config = NULL;
        }
    }
    text_free(&copy);
    return config;
}

/* Half of a file can be a valid config. How long to wait before believing a fresh edit. */
static int64_t time_to_settle(const struct config *config)
{
    const int64_t age = sources_age(&config->sources);
    if (config->errors.size > 0 || age < 0 || age >= SETTLING_TIME)
        return 0;
    struct text bundle = {0};
    const bool is_edit = compare_with_copy(config, &bundle) == DIFFERENT;
    text_free(&bundle);
    return is_edit ? SETTLING_TIME - age : 0;
}

struct config *last_good_load(const char *path, struct text *errors)
{
    struct config *config = config_load(path, NULL);
    int64_t wait = time_to_settle(config);
    for (int tries = 0; wait > 0 && tries < SETTLING_TRIES; tries++) {
        clock_sleep(wait);
        config_free(config);
        config = config_load(path, NULL);
        wait = time_to_settle(config);
    }
    if (config->errors.size == 0 && wait == 0)
        return config;
    text_put(errors, wait > 0 ? "the config is still being written\n" : config->errors.bytes);
    struct config *copy = load_copy(path, config);
    config_free(config);
    return copy;
}
