#include "config/index.h"

#include <stdlib.h>
#include <string.h>

#include "config/config.h"

/* Two segments that hash alike only make for a needless candidate. */
static uint64_t hash_segment(const char *segment, size_t size)
{
    uint64_t hash = size;
    for (size_t i = 0; i < size; i++)
        hash = hash * 131 + (uint8_t)ascii_lower(segment[i]);
    return hash;
}

static void limit_set_add(struct limit_set *set, size_t limit)
{
    set->words[limit / 64] |= UINT64_C(1) << limit % 64;
}

int limit_set_take(struct limit_set *set)
{
    for (size_t i = 0; i < COUNT_OF(set->words); i++) {
        if (set->words[i] != 0) {
            const int bit = __builtin_ctzll(set->words[i]);
            set->words[i] &= set->words[i] - 1;
            return (int)i * 64 + bit;
        }
    }
    return -1;
}

/* Moves past the path's next segment, and returns its hash; 0 if it has a wildcard or is empty. */
static uint64_t take_segment(const char **path)
{
    const char *segment = *path + 1;
    const size_t size = strcspn(segment, "/");
    *path = segment + size;
    return memchr(segment, '*', size) == NULL ? hash_segment(segment, size) : 0;
}

static int compare_entries(const void *first, const void *second)
{
    const struct index_entry *a = first;
    const struct index_entry *b = second;
    return (a->segment > b->segment) - (a->segment < b->segment);
}

static void sort_entries(struct index_entries *entries)
{
    if (entries->count > 0)
        qsort(entries->items, entries->count, sizeof *entries->items, compare_entries);
}

/* The place of the first entry that is not below `segment`. */
static size_t first_from(const struct index_entries *entries, uint64_t segment)
{
    size_t low = 0;
    for (size_t high = entries->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (entries->items[middle].segment < segment)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct index_entries all_segments(struct arena *arena, const struct limit *limits,
                                         size_t count)
{
    struct index_entries all = {0};
    for (size_t limit = 0; limit < count; limit++) {
        for (size_t i = 0; i < limits[limit].match.count; i++) {
            for (const char *path = limits[limit].match.items[i].path;
                 path != NULL && *path != '\0';)
                ARENA_APPEND(arena, &all)->segment = take_segment(&path);
        }
    }
    sort_entries(&all);
    return all;
}

/* 0 if no segment is plain. */
static uint64_t rarest_segment(const struct index_entries *all, const char *path)
{
    uint64_t rarest = 0;
    size_t fewest = SIZE_MAX;
    while (path != NULL && *path != '\0') {
        const uint64_t segment = take_segment(&path);
        const size_t uses = first_from(all, segment + 1) - first_from(all, segment);
        if (segment != 0 && uses <= fewest) {
            rarest = segment;
            fewest = uses;
        }
    }
    return rarest;
}

struct limit_index index_build(struct arena *arena, const struct limit *limits, size_t count)
{
    struct limit_index index = {0};
    struct arena scratch = {0};
    const struct index_entries all = all_segments(&scratch, limits, count);
    for (size_t limit = 0; limit < count; limit++) {
        const struct patterns *match = &limits[limit].match;
        if (match->count == 0)
            limit_set_add(&index.unfiled, limit);
        for (size_t i = 0; i < match->count; i++) {
            const uint64_t segment = rarest_segment(&all, match->items[i].path);
            if (segment == 0)
                limit_set_add(&index.unfiled, limit);
            else
                *ARENA_APPEND(arena, &index.entries) = (struct index_entry){segment, limit};
        }
    }
    sort_entries(&index.entries);
    arena_free(&scratch);
    return index;
}

struct limit_set index_candidates(const struct limit_index *index, const struct request *request)
{
    const struct index_entries *entries = &index->entries;
    struct limit_set set = index->unfiled;
    for (size_t i = 0; i < request->path_count && entries->count > 0; i++) {
        for (const char *path = request->paths[i]; *path != '\0';) {
            const uint64_t segment = take_segment(&path);
            for (size_t at = first_from(entries, segment);
                 at < entries->count && entries->items[at].segment == segment; at++)
                limit_set_add(&set, entries->items[at].limit);
        }
    }
    return set;
}
