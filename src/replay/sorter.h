/* Puts any number of log lines in order, in bounded memory: by time, then by file and number. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct dated_line {
    int64_t time;
    int64_t number;
    int64_t file;
    char *text;
};

/* What does not fit in `memory`, which must hold any one line, goes to scratch files. */
struct sorter *sorter_new(size_t memory);
/* Copies the line. False sets errno. */
bool sorter_add(struct sorter *sorter, const struct dated_line *line);
/* After the last sorter_add: each line in turn, valid until the next call. Then nullptr. */
const struct dated_line *sorter_next(struct sorter *sorter);
/* 0, or the errno that ended the lines early. */
int sorter_error(const struct sorter *sorter);
void sorter_free(struct sorter *sorter);
