/* Refusal pages: text with {{placeholders}}. */
#pragma once

#include "util/alloc.h"
#include "util/text.h"

enum { TEMPLATE_SIZE_MAX = 32 * 1024 };

enum placeholder {
    PLACE_STATUS,
    PLACE_TYPE,
    PLACE_TITLE,
    PLACE_DETAIL,
    PLACE_POLICY,
    PLACE_LIMIT,
    PLACE_WINDOW,
    PLACE_RETRY_AFTER,
    PLACE_DOCS_URL,
    PLACE_RETRY_AT,
    PLACE_ADVICE,
    PLACEHOLDERS,
};

/* Returns nullptr, or what is wrong and where in that file. */
const char *template_check(struct arena *arena, const char *file, const char *template);
void template_fill(struct text *out, const char *template, const char *const values[PLACEHOLDERS],
                   void (*escape)(struct text *, const char *));
