/* A growing string, and the escaping that keeps other people's text from becoming syntax. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "util/alloc.h"

#define DIGITS       "0123456789"
#define ALPHANUMERIC DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* Starts zeroed. `bytes` is nullptr until something is added, and ends in a NUL from then on. */
struct text {
    char *bytes;
    size_t size;
    size_t room;
};

void text_add(struct text *text, const char *bytes, size_t size);
void text_put(struct text *text, const char *string);
void text_number(struct text *text, int64_t number);
[[gnu::format(printf, 2, 3)]]
void text_printf(struct text *text, const char *format, ...);
[[gnu::format(printf, 2, 0)]]
void text_vprintf(struct text *text, const char *format, va_list arguments);
/* Never nullptr. */
const char *text_string(const struct text *text);
void text_clear(struct text *text);
void text_free(struct text *text);
/* Frees the text, and returns a copy that lives in `arena`. */
char *text_keep(struct text *text, struct arena *arena);
[[gnu::format(printf, 2, 3)]]
char *arena_printf(struct arena *arena, const char *format, ...);

/* Safe between the quotes of a JSON string. Bytes that are not UTF-8 become U+FFFD. */
void text_json(struct text *text, const char *string);
/* Safe in an HTML element or a quoted attribute. */
void text_html(struct text *text, const char *string);
/* Safe in a log line or at a terminal: controls, broken UTF-8 and `also` become %XX. */
void text_printable(struct text *text, const char *string, const char *also);

/* Cuts white space from both ends, in place. */
char *string_trim(char *string);
/* What follows `prefix`, in any case, or nullptr if `string` does not start with it. */
const char *string_after(const char *string, const char *prefix);
/* Equal but for the case of ASCII letters. */
bool string_is(const char *string, const char *other);
/* Whether it has one or more of `characters`, and nothing else. */
bool string_consists_of(const char *string, const char *characters);
/* Its place among `names`, which end in nullptr, or -1. `compare` is strcmp or strcasecmp. */
int string_index(const char *string, const char *const *names,
                 int (*compare)(const char *, const char *));

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}
