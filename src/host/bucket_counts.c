#include "host/bucket_counts.h"

#include <stddef.h>

#include "util/number.h"

/* The family's entry, or the free one that it would get. If none is free, it shares. */
static size_t find(const struct bucket_counts *counts, uint32_t family)
{
    for (size_t step = 0; step < FAMILIES_MAX; step++) {
        const size_t i = (family + step) % FAMILIES_MAX;
        if (counts->entries[i].family == family || counts->entries[i].family == 0)
            return i;
    }
    return family % FAMILIES_MAX;
}

int64_t bucket_counts_get(const struct bucket_counts *counts, uint32_t family)
{
    return counts->entries[find(counts, family)].count;
}

void bucket_counts_add(struct bucket_counts *counts, uint32_t family, int32_t change)
{
    if (family == 0)
        return;
    struct bucket_count *entry = &counts->entries[find(counts, family)];
    if (entry->family == 0)
        entry->family = family;
    entry->count = (int32_t)max64((int64_t)entry->count + change, 0);
}

void bucket_counts_clear(struct bucket_counts *counts)
{
    for (size_t i = 0; i < FAMILIES_MAX; i++) {
        counts->entries[i].family = 0;
        counts->entries[i].count = 0;
    }
}
