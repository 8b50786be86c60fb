#include "util/alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* 0 gives each allocation a block of just its size, so that a sanitizer sees overruns. */
#ifndef ARENA_BLOCK_SIZE
#define ARENA_BLOCK_SIZE 4000
#endif

enum { FIRST_LIST_SIZE = 2 };

struct arena_block {
    struct arena_block *next;
    max_align_t bytes[];
};

static void *checked(void *memory)
{
    if (memory == nullptr) {
        fputs("fcgilimit: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *alloc_zeroed(size_t count, size_t size)
{
    return checked(calloc(count > 0 ? count : 1, size));
}

void *alloc_resize(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count > 0 ? count : 1, size));
}

static void *take(struct arena *arena, size_t size)
{
    if (ARENA_BLOCK_SIZE > 0 || size == 0)
        size = (size / alignof(max_align_t) + 1) * alignof(max_align_t);
    if (size > arena->left) {
        const size_t room = size > ARENA_BLOCK_SIZE ? size : ARENA_BLOCK_SIZE;
        struct arena_block *block = checked(malloc(sizeof *block + room));
        block->next = arena->blocks;
        *arena = (struct arena){.next = (char *)block->bytes, .left = room, .blocks = block};
    }
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    return memset(take(arena, size), 0, size);
}

char *arena_copy(struct arena *arena, const char *bytes, size_t size)
{
    char *copy = memcpy(take(arena, size + 1), bytes, size);
    copy[size] = '\0';
    return copy;
}

char *arena_string(struct arena *arena, const char *string)
{
    return arena_copy(arena, string, strlen(string));
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t item_size)
{
    if (count == 0)
        return arena_alloc(arena, FIRST_LIST_SIZE * item_size);
    /* A list's room is the next power of two, so it need not be kept. */
    if (count < FIRST_LIST_SIZE || (count & (count - 1)) != 0)
        return items;
    return memcpy(arena_alloc(arena, 2 * count * item_size), items, count * item_size);
}

void arena_free(struct arena *arena)
{
    while (arena->blocks != nullptr) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    *arena = (struct arena){};
}
