#include "util/json.h"

#include <assert.h>
#include <stdio.h>

static void start_value(struct json *json, const char *name)
{
    assert(json->depth > 0 && (name == nullptr) == (json->closers[json->depth - 1] == ']'));
    if (json->needs_comma)
        text_put(&json->text, ", ");
    json->needs_comma = true;
    if (name != nullptr) {
        text_put(&json->text, "\"");
        text_put(&json->text, name);
        text_put(&json->text, "\": ");
    }
}

static void nest(struct json *json, const char brackets[2])
{
    assert(json->depth < JSON_DEPTH_MAX);
    text_add(&json->text, &brackets[0], 1);
    json->closers[json->depth++] = brackets[1];
    json->needs_comma = false;
}

struct json json_begin(void)
{
    struct json json = {};
    nest(&json, "{}");
    return json;
}

struct text json_finish(struct json *json)
{
    json_close(json);
    assert(json->depth == 0);
    text_put(&json->text, "\n");
    return json->text;
}

void json_print_line(struct json *json)
{
    struct text line = json_finish(json);
    fputs(line.bytes, stdout);
    text_free(&line);
}

void json_open_object(struct json *json, const char *name)
{
    start_value(json, name);
    nest(json, "{}");
}

void json_open_array(struct json *json, const char *name)
{
    start_value(json, name);
    nest(json, "[]");
}

void json_close(struct json *json)
{
    assert(json->depth > 0);
    text_add(&json->text, &json->closers[--json->depth], 1);
    json->needs_comma = true;
}

void json_string(struct json *json, const char *name, const char *value)
{
    start_value(json, name);
    if (value == nullptr) {
        text_put(&json->text, "null");
        return;
    }
    text_put(&json->text, "\"");
    text_json(&json->text, value);
    text_put(&json->text, "\"");
}

void json_integer(struct json *json, const char *name, int64_t value)
{
    start_value(json, name);
    text_number(&json->text, value);
}

void json_boolean(struct json *json, const char *name, bool value)
{
    start_value(json, name);
    text_put(&json->text, value ? "true" : "false");
}
