/* INI syntax, through inih, as people type it: see lines.c for what is mended on the way. */
#pragma once

enum { LINE_SIZE_MAX = 4096 };

/* Starts with only `rest` set. Each line is a problem, a section's title, or a key and value. */
struct lines {
    const char *rest;
    int number;
    char *title;
    char *key;
    char *value;
    const char *problem;
    char buffer[LINE_SIZE_MAX + 1];
};

/* Moves to the next line that says something. False at the end. */
bool lines_next(struct lines *lines);
/* Cuts a comment and the spaces around what is left, in place. */
char *line_strip(char *line);
/* Cuts the quotes round a whole value, in place. */
char *line_unquote(char *value);
