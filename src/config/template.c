#include "config/template.h"

#include <string.h>

static const char *const names[PLACEHOLDERS] = {
    "status", "type",        "title",    "detail",   "policy", "limit",
    "window", "retry_after", "docs_url", "retry_at", "advice",
};

struct hole {
    const char *start;
    const char *end;
    enum placeholder which; /* PLACEHOLDERS for a name that is not one */
};

/* Finds the next word in double braces. Other braces are the template's own. */
static bool find_hole(const char *text, struct hole *hole)
{
    for (; (text = strstr(text, "{{")) != nullptr; text++) {
        const char *name = text + 2 + strspn(text + 2, " ");
        const size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz_-");
        const char *close = name + size + strspn(name + size, " ");
        if (size == 0 || strncmp(close, "}}", 2) != 0)
            continue;
        *hole = (struct hole){.start = text, .end = close + 2};
        while (hole->which < PLACEHOLDERS &&
               (strlen(names[hole->which]) != size || memcmp(names[hole->which], name, size) != 0))
            hole->which++;
        return true;
    }
    return false;
}

const char *template_check(struct arena *arena, const char *file, const char *template)
{
    if (strlen(template) > TEMPLATE_SIZE_MAX)
        return "a template may have 32 KiB at most";
    for (struct hole hole = {.end = template}; find_hole(hole.end, &hole);) {
        if (hole.which < PLACEHOLDERS)
            continue;
        int line = 1;
        for (const char *c = template; c < hole.start; c++)
            line += *c == '\n';
        const char *problem = arena_printf(arena, "%s:%d: %.*s is not a placeholder; there are",
                                           file, line, (int)(hole.end - hole.start), hole.start);
        for (size_t i = 0; i < PLACEHOLDERS; i++)
            problem = arena_printf(arena, "%s {{%s}}", problem, names[i]);
        return problem;
    }
    return nullptr;
}

void template_fill(struct text *out, const char *template, const char *const values[PLACEHOLDERS],
                   void (*escape)(struct text *, const char *))
{
    for (struct hole hole; find_hole(template, &hole); template = hole.end) {
        text_add(out, template, (size_t)(hole.start - template));
        if (hole.which < PLACEHOLDERS)
            escape(out, values[hole.which]);
    }
    text_put(out, template);
}
