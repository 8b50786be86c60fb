#include "host/top.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/clock.h"
#include "util/number.h"

/* An entry's strength halves for each such time that its client stays away. */
static constexpr int64_t HALF_LIFE = 10 * MINUTE;

/* Whatever has been written over the mapped file, sums of these do not overflow. */
static int64_t bounded(int64_t number)
{
    return min64(max64(number, 0), NUMBER_HUGE);
}

static int64_t strength(const struct top_tally *tally, int64_t now)
{
    const int64_t halvings = min64(max64(now - bounded(tally->seen), 0) / HALF_LIFE, 62);
    return (bounded(tally->count) >> halvings) - bounded(tally->wear);
}

static void take_place(struct top *top, size_t set, int way, const struct top_client *client)
{
    struct top_tally *tally = &top->sets[set].tallies[way];
    top->sets[set].ids[way] = client->id;
    atomic_store_explicit(&tally->count, 1, memory_order_relaxed);
    atomic_store_explicit(&tally->wear, 0, memory_order_relaxed);
    atomic_store_explicit(&tally->seen, client->seen, memory_order_relaxed);

    char text[SHARED_STRING_SIZE];
    char *end = mempcpy(text, client->label, strnlen(client->label, SHARED_STRING_SIZE - 2));
    *end++ = ' ';
    const size_t room = (size_t)(text + SHARED_STRING_SIZE - 1 - end);
    *(char *)mempcpy(end, client->path, strnlen(client->path, room)) = '\0';
    atomic_store_explicit(&top->names[set][way].limit, client->limit, memory_order_relaxed);
    shared_string_set(&top->names[set][way].text, text);
}

void top_count(struct top *top, const struct top_client *client)
{
    const size_t number = client->id % TOP_SETS;
    struct top_set *set = &top->sets[number];
    for (int way = 0; way < TOP_WAYS; way++) {
        if (set->ids[way] != client->id)
            continue;
        struct top_tally *tally = &set->tallies[way];
        if (client->seen - DAY > tally->seen) {
            take_place(top, number, way, client);
        } else {
            tally->count++;
            atomic_store_explicit(&tally->seen, client->seen, memory_order_relaxed);
        }
        return;
    }
    int weakest = 0;
    int64_t least = INT64_MAX;
    for (int way = 0; way < TOP_WAYS; way++) {
        const int64_t left = strength(&set->tallies[way], client->seen);
        if (left < least) {
            least = left;
            weakest = way;
        }
    }
    if (least > 1)
        set->tallies[weakest].wear++;
    else
        take_place(top, number, weakest, client);
}

static int compare_clients(const void *first, const void *second)
{
    const struct top_client *a = first;
    const struct top_client *b = second;
    return a->count != b->count ? compare64(b->count, a->count) : strcmp(a->label, b->label);
}

struct top_list top_list(const struct top *top, struct arena *arena, int64_t now)
{
    struct top_list list = {arena_alloc(arena, TOP_ENTRIES * sizeof *list.items), 0};
    for (size_t i = 0; i < TOP_ENTRIES; i++) {
        const struct top_set *set = &top->sets[i / TOP_WAYS];
        const struct top_tally *tally = &set->tallies[i % TOP_WAYS];
        const struct top_text *name = &top->names[i / TOP_WAYS][i % TOP_WAYS];
        char text[SHARED_STRING_SIZE];
        if (tally->count == 0 || now - DAY > tally->seen || !shared_string_get(&name->text, text))
            continue;
        char *path = arena_string(arena, text);
        const char *label = strsep(&path, " ");
        list.items[list.count++] =
            (struct top_client){set->ids[i % TOP_WAYS], name->limit,  label,
                                path ? path : "",       tally->count, tally->seen};
    }
    qsort(list.items, list.count, sizeof *list.items, compare_clients);
    return list;
}
