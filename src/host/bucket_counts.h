/* How many buckets each limit has in a store, for `max_clients`. One writer at a time. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { FAMILIES_MAX = 2048 };

struct bucket_counts {
    struct bucket_count {
        _Atomic uint32_t family;
        _Atomic int32_t count;
    } entries[FAMILIES_MAX];
};

int64_t bucket_counts_get(const struct bucket_counts *counts, uint32_t family);
/* Family 0 is not counted. */
void bucket_counts_add(struct bucket_counts *counts, uint32_t family, int32_t change);
void bucket_counts_clear(struct bucket_counts *counts);
