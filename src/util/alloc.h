/* Memory. Nothing here returns nullptr: a worker that is out of memory stops, and is restarted. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void *alloc_zeroed(size_t count, size_t size);
void *alloc_resize(void *memory, size_t count, size_t size);

/* Memory that is freed all at once, with the request or the config that owns it. */
struct arena {
    char *next;
    size_t left;
    struct arena_block *blocks;
};

/* Zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t size);
/* A copy of `size` bytes with a NUL after them. */
char *arena_copy(struct arena *arena, const char *bytes, size_t size);
char *arena_string(struct arena *arena, const char *string);
/* Returns `items`, or a copy of it, with room for one more. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t item_size);
void arena_free(struct arena *arena);

/* A list that grows in an arena. It starts zeroed. */
#define NAMED_LIST(name, type)                                                                     \
    struct name {                                                                                  \
        typeof(type) *items;                                                                       \
        size_t count;                                                                              \
    }
#define LIST_OF(type) NAMED_LIST(, type)

/* Adds a zeroed item to a struct with the members `items` and `count`, and points to it. */
#define ARENA_APPEND(arena, list)                                                                  \
    ((list)->items = arena_grow(arena, (list)->items, (list)->count, sizeof(*(list)->items)),      \
     &(list)->items[(list)->count++])

NAMED_LIST(strings, const char *);
