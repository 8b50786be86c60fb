/*
 * The machine is divided level by level: first among the standings, and then down the tree of
 * kinds. So a crawl gets one share where it parts from the other traffic, however many URLs it
 * spreads over below that.
 */
#include "queue/flows.h"

#include "util/clock.h"
#include "util/number.h"

/* Each step takes a sixteenth. So a steady use of one core comes to this many milliseconds. */
enum { FADE_DIVISOR = 16, ONE_CORE = FADE_DIVISOR * FLOWS_STEP, FADE_STEPS_MAX = 400 };
enum { TIGHTENING_MIN = 2, TIGHTENING_MAX = 32, KNOWN_TIGHTENING_MAX = 4 };
enum { COST_GUESS = 20, COST_MAX = 10'000, COST_SMOOTHING = 8 };

static constexpr float NEXT_TO_NOTHING = 0.01F;

/*
 * The part of the machine that each standing's flows may ask for without overflowing. Those that
 * overflow get all that is left over, so this only has to leave the people a free core.
 */
static const float standing_shares[STANDINGS] = {
    [STANDING_STRANGER] = 0.5F,
    [STANDING_COOKIE] = 0.25F,
    [STANDING_KNOWN] = 0.75F,
    [STANDING_ENGINE] = 0.25F,
};

static struct flow_account *account_at(struct kind_table *table, const struct flow *flow,
                                       size_t depth)
{
    return &kind_at(table, &flow->path, depth)->flows[flow->standing % STANDINGS];
}

/* Also for what is no number, as in a file that was overwritten. */
static float at_least_nothing(float amount)
{
    return amount >= NEXT_TO_NOTHING && amount < (float)NUMBER_HUGE ? amount : 0;
}

static bool is_cost(float cost)
{
    return cost >= 1 && cost <= COST_MAX;
}

float flows_expect(struct kind_table *table, const struct kind_path *path)
{
    for (size_t depth = path_size(path); depth-- > 0;) {
        if (is_cost(kind_at(table, path, depth)->cost))
            return kind_at(table, path, depth)->cost;
    }
    return COST_GUESS;
}

static void add_to_accounts(struct kind_table *table, const struct flow *flow, float demand,
                            float usage)
{
    for (size_t depth = 0; depth < path_size(&flow->path); depth++) {
        struct flow_account *account = account_at(table, flow, depth);
        account->demand = at_least_nothing(account->demand + demand);
        account->usage = at_least_nothing(account->usage + usage);
    }
}

void flows_ask(struct kind_table *table, const struct flow *flow)
{
    add_to_accounts(table, flow, flow->cost, 0);
}

void flows_charge(struct kind_table *table, const struct flow *flow)
{
    add_to_accounts(table, flow, 0, flow->cost);
}

void flows_settle(struct kind_table *table, const struct flow *flow, int64_t cost)
{
    const float real = (float)min64(max64(cost, 1), COST_MAX);
    add_to_accounts(table, flow, real - flow->cost, real - flow->cost);
    for (size_t depth = 0; depth < path_size(&flow->path); depth++) {
        struct kind *kind = kind_at(table, &flow->path, depth);
        kind->cost = is_cost(kind->cost) ? kind->cost + (real - kind->cost) / COST_SMOOTHING : real;
    }
}

static float tightening_of(const struct kind_table *table)
{
    if (table->tightening > TIGHTENING_MAX)
        return TIGHTENING_MAX;
    return table->tightening > TIGHTENING_MIN ? table->tightening : TIGHTENING_MIN;
}

static void fade_kind(struct kind *kind, float left)
{
    for (struct flow_account *account = kind->flows; account < kind->flows + STANDINGS; account++) {
        if (account->demand != 0 || account->usage != 0) {
            account->demand = at_least_nothing(account->demand * left);
            account->usage = at_least_nothing(account->usage * left);
        }
    }
}

bool flows_fade(struct kind_table *table, int64_t now)
{
    const uint64_t steps = ((uint64_t)now - (uint64_t)table->faded_at) / FLOWS_STEP;
    if (steps == 0)
        return false;
    table->faded_at = now - now % FLOWS_STEP;
    float left = 1;
    for (uint64_t step = 0; step < steps && step < FADE_STEPS_MAX; step++)
        left -= left / FADE_DIVISOR;
    table->tightening = at_least_nothing(tightening_of(table) * left);
    for (struct kind *kind = table->kinds; kind < table->kinds + KIND_PLACES; kind++) {
        if (kind->id != 0 || kind == &table->kinds[KIND_ROOT])
            fade_kind(kind, left);
    }
    return true;
}

struct sharing {
    struct kind_table *table;
    const struct kind_tree *tree;
    enum standing standing;
    int64_t now;
};

/* Those that ask for less than the level have what they ask for, and the others split the rest. */
static float level_among_children(const struct sharing *sharing, size_t parent, float share)
{
    const struct kind_tree *tree = sharing->tree;
    for (float level = 0;;) {
        float left = share;
        float largest = 0;
        int over = 0;
        for (size_t i = tree->first_child[parent]; i != KIND_ROOT; i = tree->next_sibling[i]) {
            const float demand = sharing->table->kinds[i].flows[sharing->standing].demand;
            over += demand > level;
            left -= demand > level ? 0 : demand;
            largest = demand > largest ? demand : largest;
        }
        const float next = over > 0 ? left / (float)over : left + largest;
        if (!(next > level))
            return level;
        level = next;
    }
}

static void share_out(const struct sharing *sharing, size_t place, float share, bool is_over)
{
    const struct kind_tree *tree = sharing->tree;
    struct kind *kind = &sharing->table->kinds[place];
    struct flow_account *account = &kind->flows[sharing->standing];
    if (account->demand == 0 && account->level == 0)
        return;
    is_over = is_over && account->demand > share;
    /* A crawl has hundreds of rare kinds, each of which looks light, and whose costs are guesses.
     */
    if (is_over && kind->depth == WORDS_UP_TO_SCRIPT) {
        const float tightening = tightening_of(sharing->table);
        const bool is_spared =
            sharing->standing == STANDING_KNOWN && tightening > KNOWN_TIGHTENING_MAX;
        share /= is_spared ? KNOWN_TIGHTENING_MAX : tightening;
    }
    account->level = account->demand > 0 ? level_among_children(sharing, place, share) : 0;
    for (size_t i = tree->first_child[place]; i != KIND_ROOT; i = tree->next_sibling[i])
        share_out(sharing, i, account->level, is_over);
    sharing->table->overflowing += is_over && tree->first_child[place] == KIND_ROOT;
    if (is_over && place != KIND_ROOT)
        kinds_merge_if_crowded(sharing->table, kind, sharing->now);
}

static float share_of(const struct kind_table *table, enum standing standing)
{
    return standing_shares[standing] * (float)table->cores * ONE_CORE;
}

bool flows_tighten(struct kind_table *table)
{
    const float before = tightening_of(table);
    table->tightening = 2 * before;
    return tightening_of(table) > before;
}

void flows_share_out(struct kind_table *table, const struct kind_tree *tree, int64_t cores,
                     int64_t now)
{
    table->cores = (uint32_t)max64(cores, 1);
    table->overflowing = 0;
    for (enum standing standing = 0; standing < STANDINGS; standing++)
        share_out(&(struct sharing){table, tree, standing, now}, KIND_ROOT,
                  share_of(table, standing), true);
}

/* A flow is within its share if any of the wider ones is, as a whole. */
bool flows_overflows(struct kind_table *table, const struct flow *flow, float more)
{
    float share = share_of(table, flow->standing % STANDINGS);
    for (size_t depth = 0; depth < path_size(&flow->path); depth++) {
        const struct flow_account *account = account_at(table, flow, depth);
        if (account->demand + more <= share)
            return false;
        share = account->level > 0 && account->level < share ? account->level : share;
    }
    return true;
}

void flows_count_length(struct kind_table *table, const struct flow *flow, bool from_zero)
{
    for (size_t depth = 0; depth < path_size(&flow->path); depth++) {
        struct flow_account *account = account_at(table, flow, depth);
        account->length = from_zero ? 0 : account->length + 1;
    }
}

struct fork flows_fork(struct kind_table *table, const struct flow *a, const struct flow *b)
{
    const size_t size = min_size(path_size(&a->path), path_size(&b->path));
    for (size_t depth = 0; depth < size; depth++) {
        const struct flow_account *of_a = account_at(table, a, depth);
        const struct flow_account *of_b = account_at(table, b, depth);
        if (of_a != of_b)
            return (struct fork){
                .by_usage = (of_a->usage > of_b->usage) - (of_a->usage < of_b->usage),
                .by_length = compare64(of_a->length, of_b->length),
            };
    }
    return (struct fork){};
}
