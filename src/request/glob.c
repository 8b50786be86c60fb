/* Runs the pattern as an automaton: `reached[i]` says that the text so far can bring it to i. */
#include "request/glob.h"

#include <assert.h>
#include <string.h>

#include "util/text.h"

struct automaton {
    const char *glob;
    size_t size;
    bool is_path;
    bool reached[GLOB_MAX + 1];
};

/* Follows what can match nothing: a star, and a whole segment of "**" with its slash. */
static void skip_empty(struct automaton *automaton)
{
    for (size_t i = 0; i < automaton->size; i++) {
        if (!automaton->reached[i])
            continue;
        if (automaton->glob[i] == '*')
            automaton->reached[i + 1] = true;
        else if (automaton->is_path && strncmp(&automaton->glob[i], "/**", 3) == 0 &&
                 (automaton->glob[i + 3] == '/' || automaton->glob[i + 3] == '\0'))
            automaton->reached[i + 3] = true;
    }
}

/* Returns false once nothing can match any more. */
static bool advance(struct automaton *automaton, char c)
{
    bool any = false;
    automaton->reached[automaton->size] = false;
    for (size_t i = automaton->size; i-- > 0;) {
        if (!automaton->reached[i])
            continue;
        if (automaton->glob[i] == '*') {
            automaton->reached[i] =
                c != '/' || !automaton->is_path || automaton->glob[i + 1] == '*';
        } else {
            automaton->reached[i] = false;
            automaton->reached[i + 1] |= ascii_lower(automaton->glob[i]) == ascii_lower(c);
        }
        any = any || automaton->reached[i] || automaton->reached[i + 1];
    }
    return any;
}

static bool run(const char *glob, const char *text, bool is_path)
{
    /* Most patterns are settled by their plain start, which ends before any slash and star. */
    for (; *glob != '\0' && *glob != '*' && glob[1] != '*'; glob++, text++) {
        if (ascii_lower(*glob) != ascii_lower(*text))
            return false;
    }
    struct automaton automaton;
    automaton.glob = glob;
    automaton.size = strlen(glob);
    automaton.is_path = is_path;
    assert(automaton.size <= GLOB_MAX);
    memset(automaton.reached, 0, automaton.size + 1);
    automaton.reached[0] = true;
    for (;; text++) {
        skip_empty(&automaton);
        if (automaton.reached[automaton.size] && (*text == '\0' || (is_path && *text == '/')))
            return true;
        if (*text == '\0' || !advance(&automaton, *text))
            return false;
    }
}

bool glob_matches(const char *glob, const char *text)
{
    return run(glob, text, false);
}

bool glob_covers(const char *glob, const char *path)
{
    return strcmp(glob, "/") == 0 || run(glob, path, true);
}

uint64_t path_segments(const char *path)
{
    uint64_t bits = 0;
    while (*path == '/') {
        uint64_t hash = 0;
        bool is_plain = true;
        for (path++; *path != '/' && *path != '\0'; path++) {
            hash = (hash + (uint8_t)ascii_lower(*path)) * UINT64_C(0x9e3779b97f4a7c15);
            is_plain = is_plain && *path != '*';
        }
        if (is_plain && hash != 0)
            bits |= UINT64_C(1) << (hash >> 58) | UINT64_C(1) << (hash >> 52 & 63);
    }
    return bits;
}
