/* Puts any number of log lines in time order, in bounded memory. Ties keep their order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct line_place {
    int64_t time;
    int64_t line;
    uint32_t file;
    uint32_t size;
};

struct sorter;

/* What does not fit in `memory` bytes goes to unnamed files in $TMPDIR or /var/tmp. */
struct sorter *sorter_new(size_t memory);
/* False sets errno. */
bool sorter_add(struct sorter *sorter, const struct line_place *place, const char *text);
/* After the last sorter_add: each line in turn, valid until the next call. Then NULL. */
char *sorter_next(struct sorter *sorter, struct line_place *place);
/* 0, or the errno that ended the lines early. */
int sorter_error(const struct sorter *sorter);
void sorter_free(struct sorter *sorter);
