#include "host/bucket_counts.h"

#include <stddef.h>

#include "util/number.h"

/* The family's entry, or the free one that it would get. If none is free, it shares. */
static size_t find(const struct bucket_counts *census, uint32_t family)
{
    for (size_t step = 0; step < CENSUS_FAMILIES; step++) {
        const size_t i = (family + step) % CENSUS_FAMILIES;
        if (census->entries[i].family == family || census->entries[i].family == 0)
            return i;
    }
    return family % CENSUS_FAMILIES;
}

int64_t bucket_counts_count(const struct bucket_counts *census, uint32_t family)
{
    return census->entries[find(census, family)].count;
}

void bucket_counts_add(struct bucket_counts *census, uint32_t family, int32_t change)
{
    if (family == 0)
        return;
    struct census_entry *entry = &census->entries[find(census, family)];
    if (entry->family == 0)
        entry->family = family;
    entry->count = (int32_t)max64((int64_t)entry->count + change, 0);
}

void bucket_counts_clear(struct bucket_counts *census)
{
    for (size_t i = 0; i < CENSUS_FAMILIES; i++) {
        census->entries[i].family = 0;
        census->entries[i].count = 0;
    }
}
