/* Small pieces for writing JSON. Each member comes with the comma before it. */
#pragma once

#include "host/stats.h"
#include "util/text.h"

/* A string, or null. */
void json_member(struct text *out, const char *name, const char *value);
void json_number(struct text *out, const char *name, int64_t value);
/* A member for each outcome. */
void json_outcomes(struct text *out, const int64_t counts[OUTCOMES]);
const char *json_bool(bool value);
/* What goes before an array's item. */
const char *json_comma(size_t index);
/* Prints the text and its `ending` as one line, and frees it. */
void json_print(struct text *out, const char *ending);
