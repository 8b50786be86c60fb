#include "config/index.h"

#include <stdlib.h>
#include <string.h>

#include "util/text.h"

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

/* 0 if no segment is plain. */
static uint64_t last_plain_segment(const char *path)
{
    uint64_t hash = 0;
    while (path != NULL && *path++ == '/') {
        const size_t size = strcspn(path, "/");
        if (size > 0 && memchr(path, '*', size) == NULL)
            hash = hash_segment(path, size);
        path += size;
    }
    return hash;
}

void index_add(struct arena *arena, struct limit_index *index, size_t limit,
               const struct patterns *match)
{
    if (match->count == 0)
        limit_set_add(&index->unfiled, limit);
    for (size_t i = 0; i < match->count; i++) {
        const uint64_t segment = last_plain_segment(match->items[i].path);
        if (segment == 0)
            limit_set_add(&index->unfiled, limit);
        else
            *ARENA_APPEND(arena, &index->entries) = (struct index_entry){segment, limit};
    }
}

static int compare_entries(const void *first, const void *second)
{
    const struct index_entry *a = first;
    const struct index_entry *b = second;
    return (a->segment > b->segment) - (a->segment < b->segment);
}

void index_sort(struct limit_index *index)
{
    if (index->entries.count > 0)
        qsort(index->entries.items, index->entries.count, sizeof(struct index_entry),
              compare_entries);
}

static void add_filed_under(const struct limit_index *index, uint64_t segment,
                            struct limit_set *set)
{
    size_t low = 0;
    for (size_t high = index->entries.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (index->entries.items[middle].segment < segment)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < index->entries.count && index->entries.items[low].segment == segment; low++)
        limit_set_add(set, index->entries.items[low].limit);
}

struct limit_set index_candidates(const struct limit_index *index, const struct request *request)
{
    struct limit_set set = index->unfiled;
    for (size_t i = 0; i < request->path_count && index->entries.count > 0; i++) {
        for (const char *path = request->paths[i]; *path++ == '/';) {
            const size_t size = strcspn(path, "/");
            add_filed_under(index, hash_segment(path, size), &set);
            path += size;
        }
    }
    return set;
}
