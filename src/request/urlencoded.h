/* Fields from "a=1&b=2". Where apps split it differently, each reading is added. */
#pragma once

#include "request/field.h"

/* Both return false if it is not written as browsers write it. */
bool urlencoded_read_body(struct arena *arena, const char *text, struct fields *fields);
bool urlencoded_read_query(struct arena *arena, const char *text, struct fields *fields);
