#include "queue/allowance.h"

#include "util/clock.h"
#include "util/number.h"

/* A cookie may use a quarter of a core. All of an address's together may use one. */
enum { COOKIE_PRICE = 4, ADDRESS_PRICE = 1 };

/* How far ahead either may spend: for a cookie, five seconds of CPU time. */
static constexpr int64_t CREDIT = 20 * SECOND;

/* Its own entry, or else the one that owes least, which is the least worth remembering. */
static struct allowance_use *entry_of(struct allowance_table *table, uint64_t id)
{
    struct allowance_use *set = table->sets[id % ALLOWANCE_SETS];
    struct allowance_use *least = set;
    for (struct allowance_use *use = set; use < set + ALLOWANCE_WAYS; use++) {
        if (use->id == id)
            return use;
        least = use->paid_until < least->paid_until ? use : least;
    }
    return least;
}

static int64_t debt_of(struct allowance_table *table, uint64_t id, int64_t now)
{
    const struct allowance_use *use = entry_of(table, id);
    const bool owes = use->id == id && use->paid_until > now && use->paid_until < now + HOUR;
    return owes ? use->paid_until - now : 0;
}

bool allowance_take(struct allowance_table *table, uint64_t cookie, uint64_t address, int64_t cost,
                    int64_t now)
{
    const int64_t of_cookie = debt_of(table, cookie, now);
    const int64_t of_address = debt_of(table, address, now);
    if (max64(of_cookie, of_address) > CREDIT)
        return false;
    *entry_of(table, cookie) =
        (struct allowance_use){cookie, now + of_cookie + cost * COOKIE_PRICE};
    *entry_of(table, address) =
        (struct allowance_use){address, now + of_address + cost * ADDRESS_PRICE};
    return true;
}
