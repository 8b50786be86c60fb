/* Runs the pattern as an automaton: `live[i]` says that the text so far can bring it to place i. */
#include "request/glob.h"

#include <assert.h>
#include <string.h>

#include "util/text.h"

struct machine {
    const char *glob;
    size_t size;
    bool is_path;
    bool live[GLOB_MAX + 1];
};

static bool crosses_slash(const struct machine *machine, size_t i)
{
    return !machine->is_path || machine->glob[i + 1] == '*';
}

/* Follows what can match nothing: a star, and a whole segment of "**" with its slash. */
static void skip_empty(struct machine *machine)
{
    for (size_t i = 0; i < machine->size; i++) {
        if (!machine->live[i])
            continue;
        if (machine->glob[i] == '*')
            machine->live[i + 1] = true;
        else if (machine->is_path && strncmp(&machine->glob[i], "/**", 3) == 0 &&
                 (machine->glob[i + 3] == '/' || machine->glob[i + 3] == '\0'))
            machine->live[i + 3] = true;
    }
}

/* Returns false once nothing can match any more. */
static bool advance(struct machine *machine, char c)
{
    bool any = false;
    machine->live[machine->size] = false;
    for (size_t i = machine->size; i-- > 0;) {
        if (!machine->live[i])
            continue;
        if (machine->glob[i] == '*') {
            machine->live[i] = c != '/' || crosses_slash(machine, i);
        } else {
            machine->live[i] = false;
            machine->live[i + 1] |= ascii_lower(machine->glob[i]) == ascii_lower(c);
        }
        any = any || machine->live[i] || machine->live[i + 1];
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
    struct machine machine;
    machine.glob = glob;
    machine.size = strlen(glob);
    machine.is_path = is_path;
    assert(machine.size <= GLOB_MAX);
    memset(machine.live, 0, machine.size + 1);
    machine.live[0] = true;
    for (;; text++) {
        skip_empty(&machine);
        if (machine.live[machine.size] && (*text == '\0' || (is_path && *text == '/')))
            return true;
        if (*text == '\0' || !advance(&machine, *text))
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
