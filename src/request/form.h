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

/* The one value of a field or of a JSON body's top-level member, folded; nullptr if in any doubt.
 */
const char *request_sole_value(struct request *request, const char *name);

/* The formats. Each returns false if the text is not written as browsers write it. */
bool urlencoded_read_body(struct arena *arena, const char *text, struct fields *fields);
bool urlencoded_read_query(struct arena *arena, const char *text, struct fields *fields);
bool multipart_read(struct arena *arena, const char *content_type, const char *body, size_t size,
                    struct fields *fields);
