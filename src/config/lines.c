/*
 * Left to itself inih splits long lines, joins indented ones, hides empty sections and reports
 * only its first error. So it is given one stripped setting at a time, cut to what it can hold,
 * and the value is then taken from the whole line.
 */
#include "config/lines.h"

#include <ini.h>
#include <stdio.h>
#include <string.h>

#include "util/text.h"

/* Text pasted from a web page or a word processor has these in place of spaces and quotes. */
static void straighten(char *line)
{
    static const struct {
        const char *fancy;
        const char *plain;
    } marks[] = {{"\u00a0", " "}, {"\u202f", " "},  {"\u200b", ""},
                 {"\ufeff", ""},  {"\u201c", "\""}, {"\u201d", "\""}};
    char *out = line;
    for (const char *in = line; *in != '\0';) {
        size_t i = (unsigned char)*in < 0x80 ? COUNT_OF(marks) : 0;
        while (i < COUNT_OF(marks) && string_after(in, marks[i].fancy) == nullptr)
            i++;
        if (i == COUNT_OF(marks)) {
            *out++ = *in++;
        } else {
            in += strlen(marks[i].fancy);
            out = mempcpy(out, marks[i].plain, strlen(marks[i].plain));
        }
    }
    *out = '\0';
}

char *line_strip(char *line)
{
    straighten(line);
    bool quoted = false;
    for (char *c = line; *c != '\0'; c++) {
        if (*c == '"')
            quoted = !quoted && strchr(c + 1, '"') != nullptr;
        if (!quoted && (*c == '#' || *c == ';') && (c == line || c[-1] == ' ' || c[-1] == '\t')) {
            *c = '\0';
            break;
        }
    }
    return string_trim(line);
}

char *line_unquote(char *value)
{
    const size_t size = strlen(value);
    if (size < 2 || (*value != '"' && *value != '\'') ||
        strchr(value + 1, *value) != value + size - 1)
        return value;
    value[size - 1] = '\0';
    return value + 1;
}

static int note_setting(void *found, const char *, const char *name, const char *value)
{
    *(bool *)found = name != nullptr && value != nullptr;
    return 1;
}

/* These two return nullptr, or what is wrong. */
static const char *read_setting(struct lines *lines, char *line)
{
    char start[INI_MAX_LINE - 2];
    snprintf(start, sizeof start, "%.*s", (int)sizeof start - 1, line);
    bool found = false;
    ini_parse_string(start, note_setting, &found);
    if (!found)
        return "expected \"name = value\" or a [section]; a comment starts with #";
    lines->key = string_trim(strsep(&line, "=:"));
    lines->value = line_unquote(string_trim(line));
    return nullptr;
}

static const char *read_title(struct lines *lines, char *line)
{
    char *close = strchrnul(line, ']');
    if (strcmp(close, "]") != 0)
        return "a section's title stands alone in brackets, as in [limit api]";
    *close = '\0';
    lines->title = string_trim(line + 1);
    return nullptr;
}

bool lines_next(struct lines *lines)
{
    lines->problem = lines->title = lines->key = nullptr;
    while (*lines->rest != '\0') {
        const char *start = lines->rest;
        const size_t size = strcspn(start, "\n");
        lines->rest += size + (start[size] == '\n');
        lines->number++;
        if (size > LINE_SIZE_MAX) {
            lines->problem = "the line is longer than 4,096 bytes; a list may take several lines";
            return true;
        }
        *(char *)mempcpy(lines->buffer, start, size) = '\0';
        char *line = line_strip(lines->buffer);
        if (*line != '\0') {
            lines->problem = *line == '[' ? read_title(lines, line) : read_setting(lines, line);
            return true;
        }
    }
    return false;
}
