/* Rows of text, written as an aligned table for a terminal or as HTML. */
#pragma once

#include <stdio.h>

#include "util/text.h"

enum { TABLE_COLUMNS_MAX = 10 };

enum tone { TONE_PLAIN, TONE_TITLE, TONE_GOOD, TONE_WARNING, TONE_BAD };

struct table {
    struct arena *arena;
    const char *alignment; /* an "l" or an "r" for each column */
    struct {
        struct cell {
            const char *text;
            enum tone tone;
        } *items;
        size_t count;
    } cells;
};

/* `titles` are separated by "|". */
struct table table_new(struct arena *arena, const char *alignment, const char *titles);
/* Cells fill the rows in turn. Any text is safe. */
void table_add(struct table *table, const char *text);
void table_add_toned(struct table *table, const char *text, enum tone tone);
void table_add_number(struct table *table, int64_t number);
bool table_is_empty(const struct table *table);
void table_print(const struct table *table);
void table_html(const struct table *table, struct text *out);

/* To standard output, in colour if that is a terminal that wants it. */
void print_toned(enum tone tone, const char *text);
