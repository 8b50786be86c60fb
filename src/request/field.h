/* A named value from a client, under one spelling for all that some app reads as the same. */
#pragma once

#include "util/alloc.h"

struct field {
    const char *name; /* as field_name spells it */
    const char *value;
};

NAMED_LIST(fields, struct field);

/* Respells `name` in place, as PHP does. */
char *field_name_in_php(char *name);
/* The same, in lower case. */
const char *field_name(char *name);
/* `wanted` is spelled by field_name. To PHP, "user[]" and "user[id]" are both part of "user". */
bool field_is_named(const char *name, const char *wanted);
/* Trimmed and in lower case, as account names are compared. */
const char *field_fold(struct arena *arena, const char *value);

/* Adds a decoded field. `name` and `value` must outlive the request. */
void fields_add(struct arena *arena, struct fields *fields, char *name, char *value, size_t size);
