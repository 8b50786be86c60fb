/* Writes one JSON object, on one line. It places every brace, comma and quote itself. */
#pragma once

#include "util/text.h"

enum { JSON_DEPTH_MAX = 8 };

struct json {
    struct text text;
    char closers[JSON_DEPTH_MAX]; /* for each object and array that is open */
    size_t depth;
    bool needs_comma;
};

/* Opens the outermost object. */
struct json json_begin(void);
/* Closes it, and ends the line. The caller frees the text. */
struct text json_finish(struct json *json);
/* The same, to standard output. */
void json_print_line(struct json *json);

/* In all of these, `name` is the program's own text, and is nullptr for an item of an array. */
void json_open_object(struct json *json, const char *name);
void json_open_array(struct json *json, const char *name);
void json_close(struct json *json);
/* Any bytes are safe. nullptr gives null. */
void json_string(struct json *json, const char *name, const char *value);
void json_integer(struct json *json, const char *name, int64_t value);
void json_boolean(struct json *json, const char *name, bool value);
