/* The files that a config was made from: to see when they change, and to keep a copy of them. */
#pragma once

#include "util/alloc.h"
#include "util/text.h"

enum { SOURCE_SIZE_MAX = 16 * 1024 * 1024 };

struct sources {
    struct source {
        const char *path;
        const char *content; /* nullptr if it could not be read */
    } *items;                /* the config itself is first */
    size_t count;
    uint64_t stamp;            /* as they were read: see sources_stamp_now */
    const struct text *bundle; /* while loading from one */
};

/* Returns the file's text with plain line ends, or nullptr and what is wrong in `problem`. */
const char *sources_read(struct arena *arena, struct sources *sources, const char *path,
                         const char **problem);
/* The names in a folder, in order, but for hidden ones. A missing folder is an empty one. */
struct strings sources_list(struct arena *arena, struct sources *sources, const char *folder,
                            const char **problem);
bool sources_include(const struct sources *sources, const char *path);
/* Each path and its content, with a NUL after each. */
void sources_bundle(const struct sources *sources, struct text *bundle);

/* The same for as long as no file changes. */
uint64_t sources_stamp_now(const struct sources *sources);
/* The time since any of them was written. */
int64_t sources_age(const struct sources *sources);
