/* How many buckets each limit has in a store, for `max_clients`. One writer at a time. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { CENSUS_FAMILIES = 2048 };

struct census {
    struct census_entry {
        _Atomic uint32_t family;
        _Atomic int32_t count;
    } entries[CENSUS_FAMILIES];
};

int64_t census_count(const struct census *census, uint32_t family);
/* Family 0 is not counted. */
void census_add(struct census *census, uint32_t family, int32_t change);
void census_clear(struct census *census);
