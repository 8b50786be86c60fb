/* Finds the few limits that could match a path, so that many limits cost little more than one. */
#pragma once

#include <stdint.h>

#include "request/pattern.h"

enum { LIMITS_MAX = 256 };

/* A bit for each limit, by its place in the file. */
struct limit_set {
    uint64_t words[LIMITS_MAX / 64];
};

/*
 * A pattern is filed under the last segment of its path that has no wildcard, since only a path
 * with that segment can match it.
 */
struct limit_index {
    struct limit_set unfiled;
    struct {
        struct index_entry {
            uint64_t segment;
            size_t limit;
        } * items;
        size_t count;
    } entries;
};

void index_add(struct arena *arena, struct limit_index *index, size_t limit,
               const struct patterns *match);
/* Call once, after the last index_add. */
void index_sort(struct limit_index *index);
struct limit_set index_candidates(const struct limit_index *index, const struct request *request);
/* Removes and returns the first member, or -1. */
int limit_set_take(struct limit_set *set);
