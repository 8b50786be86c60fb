#include "report/json.h"

#include <inttypes.h>
#include <stdio.h>

void json_member(struct text *out, const char *name, const char *value)
{
    text_printf(out, ", \"%s\": %s", name, value != NULL ? "\"" : "null");
    if (value != NULL) {
        text_json(out, value);
        text_put(out, "\"");
    }
}

void json_number(struct text *out, const char *name, int64_t value)
{
    text_printf(out, ", \"%s\": %" PRId64, name, value);
}

void json_outcomes(struct text *out, const int64_t counts[OUTCOMES])
{
    for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++)
        json_number(out, outcome_names[outcome], counts[outcome]);
}

const char *json_bool(bool value)
{
    return value ? "true" : "false";
}

const char *json_comma(size_t index)
{
    return index > 0 ? ", " : "";
}

void json_print(struct text *out, const char *ending)
{
    printf("%s%s\n", text_string(out), ending);
    text_free(out);
}
