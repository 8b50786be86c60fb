/*
 * A request's fields, from its query and its body. The body is read when first asked about.
 * Only what is written as browsers and common libraries write it is read. On the rest apps
 * disagree, so it is in doubt.
 */
#pragma once

#include "request/field.h"
#include "request/request.h"

enum { FORM_BODY_MAX = 64 * 1024 };

struct form {
    struct fields fields;
    bool in_doubt; /* the app may see others */
};

const struct form *request_form(struct request *request);

/* The one value of a field or of a JSON body's top-level member, folded; NULL if in any doubt. */
const char *request_sole_value(struct request *request, const char *name);
