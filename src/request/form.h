/* A request's fields, from its query and its body. The body is read when first asked about. */
#pragma once

#include "request/request.h"

enum { FORM_BODY_MAX = 64 * 1024 };

struct field {
    const char *name; /* as field_name spells it */
    const char *value;
};

struct fields {
    struct field *items;
    size_t count;
};

struct form {
    struct fields fields;
    bool in_doubt; /* the app may see others: a form body was not read whole, or is unclear */
};

const struct form *request_form(struct request *request);

/* The one value of a field or of a JSON body's top-level member, folded; NULL if in any doubt. */
const char *request_sole_value(struct request *request, const char *name);

/* One spelling for all that some app reads as the same name. Changes `name` in place. */
const char *field_name(char *name);
/* Trimmed and in lower case, as account names are compared. */
const char *field_fold(struct arena *arena, const char *value);
/* Adds a decoded field. `name` and `value` must outlive the request. */
void fields_add(struct arena *arena, struct fields *fields, char *name, char *value, size_t size);
