/*
 * Left to itself inih splits long lines, joins indented ones, hides empty sections and reports
 * only its first error. So it is fed one stripped line at a time, cut to what it can hold, and
 * the value or title is then taken from the whole line.
 */
#include "config/lines.h"

#include <ini.h>
#include <stdio.h>
#include <string.h>

#include "util/alloc.h"
#include "util/text.h"

struct reader {
    const struct line_handler *handler;
    const char *rest;
    int number;
    char buffer[LINE_SIZE_MAX + 1];
    char *line;
    enum { NOTHING_OWED, SECTION_FED, SECTION_ASKED, SETTING_FED } state;
};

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
        while (i < COUNT_OF(marks) && string_after(in, marks[i].fancy) == NULL)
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
            quoted = !quoted && strchr(c + 1, '"') != NULL;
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

static void complain(struct reader *reader, const char *problem)
{
    reader->handler->problem(reader->handler->context, reader->number, problem);
}

/* Moves to the next line that says something. False at the end. */
static bool next_line(struct reader *reader)
{
    while (*reader->rest != '\0') {
        const char *start = reader->rest;
        const size_t size = strcspn(start, "\n");
        reader->rest += size + (start[size] == '\n');
        reader->number++;
        if (size > LINE_SIZE_MAX) {
            complain(reader, "the line is longer than 4,096 bytes; a list may take several lines");
            continue;
        }
        *(char *)mempcpy(reader->buffer, start, size) = '\0';
        reader->line = line_strip(reader->buffer);
        if (*reader->line == '[' && strcmp(strchrnul(reader->line, ']'), "]") != 0)
            complain(reader, "a section's title stands alone in brackets, as in [limit api]");
        else if (*reader->line != '\0')
            return true;
    }
    return false;
}

static char *feed(char *buffer, int room, void *context)
{
    struct reader *reader = context;
    const char *line = "title="; /* makes inih tell of a section at once */
    if (reader->state == SECTION_FED) {
        reader->state = SECTION_ASKED;
    } else {
        if (reader->state != NOTHING_OWED)
            complain(reader, "expected \"name = value\" or a [section]; a comment starts with #");
        reader->state = NOTHING_OWED;
        if (!next_line(reader))
            return NULL;
        line = reader->line;
        reader->state = *line == '[' ? SECTION_FED : SETTING_FED;
    }
    snprintf(buffer, (size_t)room, "%.*s\n", room - 3, line);
    return buffer;
}

static int receive(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    (void)value;
    struct reader *reader = context;
    const struct line_handler *handler = reader->handler;
    if (reader->state == SECTION_ASKED) {
        *strchr(reader->line, ']') = '\0';
        handler->section(handler->context, reader->number, string_trim(reader->line + 1));
    } else {
        char *separator = reader->line + strlen(name);
        separator += strcspn(separator, "=:");
        char *whole_value = separator + (*separator != '\0');
        *separator = '\0';
        handler->setting(handler->context, reader->number, string_trim(reader->line),
                         line_unquote(string_trim(whole_value)));
    }
    reader->state = NOTHING_OWED;
    return 1;
}

void lines_parse(const char *content, const struct line_handler *handler)
{
    struct reader reader = {.handler = handler, .rest = content};
    ini_parse_stream(feed, &reader, receive, &reader);
}
