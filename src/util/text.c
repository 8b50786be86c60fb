#include "util/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void reserve(struct text *text, size_t extra)
{
    if (text->bytes != nullptr && text->size + extra < text->room)
        return;
    text->room = 2 * (text->size + extra) + 256;
    text->bytes = alloc_resize(text->bytes, text->room, 1);
}

void text_add(struct text *text, const char *bytes, size_t size)
{
    reserve(text, size);
    memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
    text->bytes[text->size] = '\0';
}

void text_put(struct text *text, const char *string)
{
    text_add(text, string, strlen(string));
}

/* A refusal has a dozen numbers, and printf would be the most of its cost. */
void text_number(struct text *text, int64_t number)
{
    char digits[24];
    char *start = digits + sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--start = (char)('0' + rest % 10);
    while ((rest /= 10) != 0);
    if (number < 0)
        *--start = '-';
    text_add(text, start, (size_t)(digits + sizeof digits - start));
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    for (size_t needed = 0;;) {
        reserve(text, needed);
        const size_t room = text->room - text->size;
        va_list copy;
        va_copy(copy, arguments);
        const int size = vsnprintf(text->bytes + text->size, room, format, copy);
        va_end(copy);
        needed = size > 0 ? (size_t)size : 0;
        if (needed < room) {
            text->size += needed;
            return;
        }
    }
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

const char *text_string(const struct text *text)
{
    return text->bytes != nullptr ? text->bytes : "";
}

void text_clear(struct text *text)
{
    text->size = 0;
    text_add(text, "", 0);
}

void text_free(struct text *text)
{
    free(text->bytes);
    *text = (struct text){};
}

char *text_keep(struct text *text, struct arena *arena)
{
    char *copy = arena_copy(arena, text_string(text), text->size);
    text_free(text);
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    struct text text = {};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text_keep(&text, arena);
}

/* The length of the character at `string`; 0 for a control or for what is not UTF-8. */
static size_t printable_length(const char *string)
{
    static const uint32_t lowest[] = {0, 0, 0xa0, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)string;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return bytes[0] >= 0x20 && bytes[0] < 0x7f;
    const size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    const bool moves_text =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < lowest[length] || code > 0x10ffff || surrogate || moves_text ? 0 : length;
}

/* Copies `string`, handing `escape` each byte that is in `special` or is not printable. */
static void add_escaped(struct text *text, const char *string, const char *special,
                        void (*escape)(struct text *, unsigned))
{
    const char *plain = string;
    while (*string != '\0') {
        const size_t length = printable_length(string);
        if (length > 0 && strchr(special, *string) == nullptr) {
            string += length;
            continue;
        }
        text_add(text, plain, (size_t)(string - plain));
        escape(text, (uint8_t)*string);
        plain = ++string;
    }
    text_add(text, plain, (size_t)(string - plain));
}

static void escape_json(struct text *text, unsigned byte)
{
    text_printf(text, "\\u%04x", byte < 0x80 ? byte : 0xfffd);
}

static void escape_html(struct text *text, unsigned byte)
{
    text_printf(text, "&#%u;", byte >= 0x20 && byte < 0x7f ? byte : 0xfffd);
}

static void escape_percent(struct text *text, unsigned byte)
{
    text_printf(text, "%%%02X", byte);
}

void text_json(struct text *text, const char *string)
{
    add_escaped(text, string, "\"\\", escape_json);
}

void text_html(struct text *text, const char *string)
{
    add_escaped(text, string, "<>&\"'", escape_html);
}

void text_printable(struct text *text, const char *string, const char *also)
{
    add_escaped(text, string, also, escape_percent);
}

char *string_trim(char *string)
{
    while (isspace((unsigned char)*string))
        string++;
    size_t size = strlen(string);
    while (size > 0 && isspace((unsigned char)string[size - 1]))
        string[--size] = '\0';
    return string;
}

const char *string_after(const char *string, const char *prefix)
{
    const size_t size = strlen(prefix);
    return strncasecmp(string, prefix, size) == 0 ? string + size : nullptr;
}

bool string_is(const char *string, const char *other)
{
    return strcasecmp(string, other) == 0;
}

bool string_consists_of(const char *string, const char *characters)
{
    return *string != '\0' && string[strspn(string, characters)] == '\0';
}

int string_index(const char *string, const char *const *names,
                 int (*compare)(const char *, const char *))
{
    for (int i = 0; names[i] != nullptr; i++) {
        if (compare(string, names[i]) == 0)
            return i;
    }
    return -1;
}
