/*
 * A kind is the first words of a request. The kinds form a tree, in which each has one word more
 * than its parent. They are found by hash and hold no lists, so a process may die at any point.
 *
 * - Only a kind with a fair part of all demand is split into narrower ones, by one word at a time.
 * - The first 24 words after a kind get kinds of their own. Later ones do only once they are
 *   proven: two addresses have used them. The rest share a wildcard, as invented words do.
 * - With more than 24 proven words, such as a thousand repositories, the parent is crowded. It
 *   takes no more, and those that ask for too much join the wildcard. The light ones keep their
 *   kinds, so nobody can bury a feed by inventing its neighbours.
 */
#include "queue/kinds.h"

#include "util/clock.h"
#include "util/number.h"

enum { WORDS_MAX = 24, SPLIT_AT_ONE_IN = 512 };

static constexpr int64_t CROWDED_TIME = 10 * MINUTE;
static constexpr int64_t UNPROVEN_LIFE = 10 * MINUTE;
static constexpr int64_t PROVEN_LIFE = 2 * DAY;
/* After this long, its place may go to a kind that is no wider. */
static constexpr int64_t IDLE_TIME = MINUTE;

struct search {
    struct kind_table *table;
    uint32_t asker;
    int64_t now;
};

static uint64_t id_after(const struct kind *parent, uint64_t word)
{
    return hash_pair(parent->id, word) | UINT64_C(1) << 63;
}

static struct kind *set_of(struct kind_table *table, uint64_t id)
{
    return &table->kinds[id % KIND_SETS * KIND_WAYS];
}

static struct kind *look_up(struct kind_table *table, uint64_t id)
{
    struct kind *set = set_of(table, id);
    for (struct kind *kind = set; kind < set + KIND_WAYS; kind++) {
        if (kind->id == id)
            return kind;
    }
    return nullptr;
}

/* A free place, or else that of the narrowest kind, if it is narrower than `depth` or idle. */
static struct kind *place_for(const struct search *search, uint64_t id, int depth)
{
    struct kind *set = set_of(search->table, id);
    struct kind *least = set;
    for (struct kind *kind = set; kind < set + KIND_WAYS; kind++) {
        if (kind->id == 0)
            return kind;
        if (kind->depth != least->depth ? kind->depth > least->depth
                                        : kind->last_seen < least->last_seen)
            least = kind;
    }
    const bool may_go = least->depth > depth || least->last_seen < search->now - IDLE_TIME;
    return may_go ? least : nullptr;
}

static void count_child(struct kind *parent, const struct kind *child)
{
    if (child->is_fixed)
        return;
    parent->children++;
    if (child->is_proven)
        parent->proven_children++;
}

static struct kind *add_kind(const struct search *search, struct kind *parent, uint64_t word,
                             bool is_proven)
{
    const uint64_t id = id_after(parent, word);
    struct kind *kind = place_for(search, id, parent->depth + 1);
    if (kind == nullptr || kind == parent)
        return nullptr;
    *kind = (struct kind){
        .id = id,
        .parent_id = parent->id,
        .first_asker = search->asker,
        .depth = (uint8_t)(parent->depth + 1),
        .is_proven = is_proven,
        .is_fixed = word < FIXED_WORDS,
    };
    count_child(parent, kind);
    return kind;
}

static bool was_seen_from_elsewhere(const struct search *search, uint64_t id)
{
    struct last_asker *last = &search->table->last_askers[id % LAST_ASKERS];
    const struct last_asker now = {(uint32_t)(id >> 32), search->asker};
    const bool was = last->kind == now.kind && last->asker != now.asker;
    *last = now;
    return was;
}

static float demand_of(const struct kind *kind)
{
    float demand = 0;
    for (enum standing standing = 0; standing < STANDINGS; standing++)
        demand += kind->flows[standing].demand;
    return demand;
}

/* nullptr if the parent is narrow enough. */
static struct kind *child_of(const struct search *search, struct kind *parent, uint64_t word)
{
    struct kind_table *table = search->table;
    struct kind *child = look_up(table, id_after(parent, word));
    if (child != nullptr)
        return child;
    if (demand_of(parent) * SPLIT_AT_ONE_IN < demand_of(&table->kinds[KIND_ROOT]))
        return nullptr;
    const bool is_crowded = parent->crowded_until > search->now;
    if (word < FIXED_WORDS || (!is_crowded && parent->children < WORDS_MAX))
        return add_kind(search, parent, word, false);
    if (!was_seen_from_elsewhere(search, id_after(parent, word)))
        return child_of(search, parent, WORD_ANY);
    if (!is_crowded && parent->proven_children < WORDS_MAX)
        return add_kind(search, parent, word, true);
    parent->crowded_until = search->now + CROWDED_TIME;
    return child_of(search, parent, WORD_ANY);
}

struct kind_path kinds_find(struct kind_table *table, const struct words *words, uint32_t asker,
                            int64_t now)
{
    const struct search search = {table, asker, now};
    struct kind_path path = {.places = {KIND_ROOT}, .size = 1};
    struct kind *kind = &table->kinds[KIND_ROOT];
    for (size_t i = 0; i < words->count; i++) {
        if ((kind = child_of(&search, kind, words->items[i])) == nullptr)
            break;
        kind->parent = path.places[i];
        kind->last_seen = now;
        kind->is_proven = kind->is_proven || kind->first_asker != asker;
        path.places[path.size++] = (uint16_t)(kind - table->kinds);
    }
    return path;
}

int64_t kinds_size(struct kind_table *table, const struct kind_path *path, int64_t of_program)
{
    for (size_t depth = path_size(path); depth-- > WORDS_UP_TO_SCRIPT + 1;) {
        const int64_t kibibytes = kind_at(table, path, depth)->kibibytes;
        if (kibibytes > 0)
            return min64(kibibytes * 1024, of_program);
    }
    return of_program;
}

void kinds_learn_size(struct kind_table *table, const struct kind_path *path, int64_t size)
{
    for (size_t depth = 0; depth < path_size(path); depth++) {
        struct kind *kind = kind_at(table, path, depth);
        kind->kibibytes = (uint32_t)max64(kind->kibibytes, min64(size / 1024, UINT32_MAX));
    }
}

static bool lives_on(const struct kind_table *table, const struct kind *kind, int64_t now)
{
    const struct kind *parent = &table->kinds[kind->parent % KIND_PLACES];
    return parent->id == kind->parent_id && parent->depth + 1 == kind->depth &&
           kind->depth < KIND_DEPTH_MAX && kind->last_seen <= now &&
           kind->last_seen > now - (kind->is_proven ? PROVEN_LIFE : UNPROVEN_LIFE);
}

void kinds_survey(struct kind_table *table, struct kind_tree *tree, int64_t now)
{
    struct kind *root = &table->kinds[KIND_ROOT];
    root->id = root->depth = 0;
    for (size_t place = 0; place < KIND_PLACES; place++) {
        struct kind *kind = &table->kinds[place];
        tree->first_child[place] = KIND_ROOT;
        /* A page of the file that is only read is never written back to the disk. */
        if (kind->children != 0 || kind->proven_children != 0)
            kind->children = kind->proven_children = 0;
    }
    for (size_t place = 0; place < KIND_ROOT; place++) {
        struct kind *kind = &table->kinds[place];
        if (kind->id != 0 && !lives_on(table, kind, now))
            kind->id = 0;
        if (kind->id == 0)
            continue;
        const size_t parent = kind->parent % KIND_PLACES;
        tree->next_sibling[place] = tree->first_child[parent];
        tree->first_child[parent] = (uint16_t)place;
        count_child(&table->kinds[parent], kind);
    }
}

void kinds_merge_if_crowded(struct kind_table *table, struct kind *kind, int64_t now)
{
    if (!kind->is_fixed && table->kinds[kind->parent % KIND_PLACES].crowded_until > now)
        kind->id = 0;
}
