#include "request/field.h"

#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "util/text.h"

/* Cuts what follows the indexes in "a[b][c]rest". False if the name has none. */
static bool cut_after_indexes(char *name)
{
    char *first = strchrnul(name, '[');
    char *end = first;
    for (char *close; *end == '[' && (close = strchr(end, ']')) != nullptr;)
        end = close + 1;
    if (end > first)
        *end = '\0';
    return end > first;
}

/* PHP drops leading spaces. It reads other spaces, dots and a lone bracket as "_". */
char *field_name_in_php(char *name)
{
    name += strspn(name, " ");
    const char *replaced = cut_after_indexes(name) ? " ." : " .[";
    for (char *c = name; (c = strpbrk(c, replaced)) != nullptr;)
        *c = '_';
    return name;
}

const char *field_name(char *name)
{
    name = field_name_in_php(name);
    for (char *c = name; *c != '\0'; c++)
        *c = ascii_lower(*c);
    return name;
}

bool field_is_named(const char *name, const char *wanted)
{
    const size_t size = strlen(wanted);
    return strncmp(name, wanted, size) == 0 && (name[size] == '\0' || name[size] == '[');
}

void fields_add(struct arena *arena, struct fields *fields, char *name, char *value, size_t size)
{
    const char *spelled = field_name(name);
    /* An app in C stops at a NUL and one in Perl does not, so that is two values. */
    if (strlen(value) < size) {
        *ARENA_APPEND(arena, fields) = (struct field){spelled, arena_string(arena, value)};
        for (char *nul = value; (nul += strlen(nul)) < value + size;)
            *nul = '\1';
    }
    *ARENA_APPEND(arena, fields) = (struct field){spelled, value};
}

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Returns `value` itself if it is not UTF-8. */
static char *fold_unicode(struct arena *arena, char *value)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    const locale_t previous = uselocale(utf8);
    const size_t room = strlen(value) + 1;
    wchar_t *wide = arena_alloc(arena, room * sizeof *wide);
    if (mbstowcs(wide, value, room) != (size_t)-1) {
        for (wchar_t *c = wide; *c != L'\0'; c++)
            *c = iswspace((wint_t)*c) ? L' ' : (wchar_t)towlower(towupper((wint_t)*c));
        value = arena_alloc(arena, 2 * room);
        wcstombs(value, wide, 2 * room - 1);
    }
    uselocale(previous);
    return value;
}

const char *field_fold(struct arena *arena, const char *value)
{
    char *folded = arena_string(arena, value);
    bool ascii = true;
    for (char *c = folded; *c != '\0'; c++) {
        *c = ascii_lower(*c);
        ascii = ascii && (unsigned char)*c < 0x80;
    }
    return string_trim(ascii ? folded : fold_unicode(arena, folded));
}
