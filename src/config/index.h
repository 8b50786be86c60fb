/* Finds the few limits that could match a path, so that many limits cost little more than one. */
#pragma once

#include <stdint.h>

#include "request/pattern.h"

enum { LIMITS_MAX = 256 };

/* A bit for each limit, by its place in the file. */
struct limit_set {
    uint64_t words[LIMITS_MAX / 64];
};

struct index_entries {
    struct index_entry {
        uint64_t segment;
        size_t limit;
    } * items;
    size_t count;
};

/*
 * A pattern can only match a path that has each of its plain segments. It is filed under the one
 * that the fewest other patterns have.
 */
struct limit_index {
    struct limit_set unfiled;
    struct index_entries entries;
};

struct limit;

struct limit_index index_build(struct arena *arena, const struct limit *limits, size_t count);
struct limit_set index_candidates(const struct limit_index *index, const struct request *request);
/* Removes and returns the first member, or -1. */
int limit_set_take(struct limit_set *set);
