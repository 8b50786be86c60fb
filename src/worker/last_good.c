#include "worker/last_good.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/store_paths.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/number.h"

enum { COPY_SIZE_MAX = 4 * SOURCE_SIZE_MAX, SETTLING_TRIES = 4, ERRORS_LOGGED_MAX = 5 };

/* A broken file may no longer say where its store is, so the usual folder gets a copy too. */
#define USUAL_STORE STATE_FOLDER "/state.db"

/* Several configs can share a store, so the name tells whose copy it is. */
static const char *copy_path(struct arena *arena, const struct store_paths *paths,
                             const struct config *config)
{
    const char *source = config->sources.items[0].path;
    return arena_printf(arena, "%s-config-%08" PRIx32, paths->stem,
                        (uint32_t)hash_bytes(0, source, strlen(source)));
}

static bool read_copy(const struct config *config, const char *store, struct text *copy)
{
    struct arena arena = {};
    const struct store_paths paths = store_paths_of(&arena, store);
    const bool found = file_read(copy_path(&arena, &paths, config), COPY_SIZE_MAX, copy);
    arena_free(&arena);
    return found;
}

static void write_copy(const struct config *config, const char *store)
{
    struct arena arena = {};
    const struct store_paths paths = store_paths_of(&arena, store);
    const char *path = copy_path(&arena, &paths, config);
    const char *draft = arena_printf(&arena, "%s.%d", path, (int)getpid());
    const int fd = store_paths_make_file(&paths, draft)
                       ? open(draft, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC)
                       : -1;
    if (fd >= 0) {
        struct text bundle = {};
        sources_bundle(&config->sources, &bundle);
        if (!file_write_all(fd, bundle.bytes, bundle.size) || fsync(fd) != 0 ||
            rename(draft, path) != 0)
            unlink(draft);
        close(fd);
        text_free(&bundle);
    }
    arena_free(&arena);
}

enum likeness { NO_COPY, SAME, DIFFERENT };

static enum likeness compare_with_copy(const struct config *config)
{
    struct text copy = {};
    struct text bundle = {};
    sources_bundle(&config->sources, &bundle);
    enum likeness likeness = read_copy(config, config->store.path, &copy) ? DIFFERENT : NO_COPY;
    if (copy.size == bundle.size && memcmp(copy.bytes, bundle.bytes, copy.size) == 0)
        likeness = SAME;
    text_free(&bundle);
    text_free(&copy);
    return likeness;
}

void last_good_save(const struct config *config)
{
    if (compare_with_copy(config) == SAME)
        return;
    write_copy(config, config->store.path);
    if (strcmp(config->store.path, USUAL_STORE) != 0)
        write_copy(config, USUAL_STORE);
}

static struct config *load_copy(const char *path, const struct config *broken, const char *store)
{
    struct text copy = {};
    struct config *config = read_copy(broken, store, &copy) ? config_load(path, &copy) : nullptr;
    text_free(&copy);
    if (config == nullptr || config->errors.size == 0)
        return config;
    config_free(config);
    return nullptr;
}

/* Half of a file can be a valid config. How long to wait before believing a fresh edit. */
static int64_t time_to_settle(const struct config *config)
{
    const int64_t age = sources_age(&config->sources);
    const bool is_fresh = config->errors.size == 0 && age >= 0 && age < SETTLING_TIME;
    return is_fresh && compare_with_copy(config) == DIFFERENT ? SETTLING_TIME - age : 0;
}

struct config *last_good_load(const char *path, struct text *errors)
{
    struct config *config = config_load(path, nullptr);
    int64_t wait = time_to_settle(config);
    for (int tries = 0; wait > 0 && tries < SETTLING_TRIES; tries++) {
        clock_sleep(wait);
        config_free(config);
        config = config_load(path, nullptr);
        wait = time_to_settle(config);
    }
    if (wait > 0)
        text_put(&config->errors, "the config is still being written\n");
    if (config->errors.size == 0)
        return config;
    struct config *copy = load_copy(path, config, config->store.path);
    if (copy == nullptr && (copy = load_copy(path, config, USUAL_STORE)) == nullptr)
        return config;
    text_put(errors, config->errors.bytes);
    config_free(config);
    return copy;
}

void last_good_log_errors(struct store *store, const char *errors)
{
    if (!log_once(store->host, LOG_CONFIG_ERRORS, hash_bytes(0, errors, strlen(errors))))
        return;
    for (int count = 0; *errors != '\0' && count < ERRORS_LOGGED_MAX; count++) {
        const size_t size = strcspn(errors, "\n");
        log_line("the last good config stays in force: %.*s", (int)size, errors);
        errors += size + (errors[size] != '\0');
    }
}
