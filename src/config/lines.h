/* INI syntax, through inih, as people type it: see lines.c for what is mended on the way. */
#pragma once

#include <stdbool.h>

enum { LINE_SIZE_MAX = 4096 };

struct line_handler {
    void (*section)(void *context, int line, char *title);
    void (*setting)(void *context, int line, char *key, char *value);
    void (*problem)(void *context, int line, const char *problem);
    void *context;
};

void lines_parse(const char *content, const struct line_handler *handler);
/* Cuts a comment and the spaces around what is left, in place. */
char *line_strip(char *line);
/* Cuts the quotes round a whole value, in place. */
char *line_unquote(char *value);
