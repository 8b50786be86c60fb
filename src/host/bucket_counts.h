/* How many buckets each limit has in a store, for `max_clients`. One writer at a time. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { CENSUS_FAMILIES = 2048 };

struct bucket_counts {
    struct census_entry {
        _Atomic uint32_t family;
        _Atomic int32_t count;
    } entries[CENSUS_FAMILIES];
};

int64_t bucket_counts_count(const struct bucket_counts *census, uint32_t family);
/* Family 0 is not counted. */
void bucket_counts_add(struct bucket_counts *census, uint32_t family, int32_t change);
void bucket_counts_clear(struct bucket_counts *census);
