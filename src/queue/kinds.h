/* Learning the kinds of URL. Time is an argument, and the caller holds the seats' lock. */
#pragma once

#include "queue/words.h"

/* Finds a request's kind, and may learn a narrower one from it. `asker` stands for its address. */
struct kind_path kinds_find(struct kind_table *table, const struct words *words, uint32_t asker,
                            int64_t now);

/* The bytes that a run of this kind is expected to need, which is no more than `of_program`. */
int64_t kinds_size(struct kind_table *table, const struct kind_path *path, int64_t of_program);
void kinds_learn_size(struct kind_table *table, const struct kind_path *path, int64_t size);

/* The kinds as a tree. A list ends with KIND_ROOT. */
struct kind_tree {
    uint16_t first_child[KIND_PLACES];
    uint16_t next_sibling[KIND_PLACES];
};

/* Forgets the kinds that nobody asks for any more, and lists the others. */
void kinds_survey(struct kind_table *table, struct kind_tree *tree, int64_t now);
/* For a kind that asks for too much. If it is one of a crowd, it joins their wildcard. */
void kinds_merge_if_crowded(struct kind_table *table, struct kind *kind, int64_t now);

static inline size_t path_size(const struct kind_path *path)
{
    return path->size < KIND_DEPTH_MAX ? path->size : KIND_DEPTH_MAX;
}

/* Another kind may have taken that place since. It is then charged a little, which soon fades. */
static inline struct kind *kind_at(struct kind_table *table, const struct kind_path *path,
                                   size_t depth)
{
    return &table->kinds[path->places[depth] % KIND_PLACES];
}
