#include "host/spool_use.h"

#include "util/number.h"

enum {
    LOCK_PATIENCE = 1000,
    /* The parts of the spool that these may take. An answer can wait, so bodies get the most. */
    CLIENT_PART = 2,
    ALL_ANSWERS_PART = 4,
    ONE_ANSWER_PART = 64,
    /* Of the disk's room, what is left to others: the store may be among them. */
    SPARED_PART = 5,
    SPARED_LEAST = 16 * 1024 * 1024,
};

int64_t spool_request_limit(int64_t limit, bool is_answer)
{
    return limit / (is_answer ? ONE_ANSWER_PART : CLIENT_PART);
}

static bool fits(const struct spool_use *use, const struct spool_wish *wish)
{
    int64_t all = 0;
    int64_t clients = 0;
    int64_t answers = 0;
    for (const struct spool_share *share = use->shares; share < use->shares + use->used; share++) {
        /* The bounds are against rubbish in the file. */
        const int64_t size = share->owner != 0 ? max64(min64(share->size, wish->limit), 0) : 0;
        all += size;
        clients += share->client == wish->client ? size : 0;
        answers += share->is_answer ? size : 0;
    }
    const int64_t room = wish->disk_free + all;
    const int64_t limit = min64(wish->limit, room - max64(room / SPARED_PART, SPARED_LEAST));
    return wish->more <= limit - all && wish->more <= limit / CLIENT_PART - clients &&
           (!wish->is_answer || wish->more <= limit / ALL_ANSWERS_PART - answers);
}

/* Their files had no names, and went with them. */
static void free_shares_of_the_dead(struct spool_use *use, const struct member *self)
{
    uint32_t alive = self->token;
    for (struct spool_share *share = use->shares; share < use->shares + use->used; share++) {
        const uint32_t owner = share->owner;
        if (owner == 0 || owner == alive)
            continue;
        if (member_is_alive(self, owner))
            alive = owner;
        else
            share->owner = 0;
    }
}

static struct spool_share *new_share(struct spool_use *use, const struct member *self,
                                     const struct spool_wish *wish)
{
    uint32_t number = 0;
    while (number < use->used && use->shares[number].owner != 0)
        number++;
    if (number == SPOOL_SHARES_MAX)
        return nullptr;
    struct spool_share *share = &use->shares[number];
    share->is_answer = wish->is_answer;
    share->client = wish->client;
    share->size = 0;
    share->owner = self->token;
    use->used += number == use->used;
    return share;
}

int64_t spool_use_total(const struct spool_use *use)
{
    int64_t total = 0;
    for (const struct spool_share *share = use->shares; share < use->shares + SPOOL_SHARES_MAX;
         share++)
        total +=
            share->owner != 0 ? max64(min64(share->size, NUMBER_HUGE / SPOOL_SHARES_MAX), 0) : 0;
    return total;
}

bool spool_use_grow(struct spool_use *use, const struct member *self, const struct spool_wish *wish,
                    struct spool_share **share)
{
    const int64_t own = share != nullptr && *share != nullptr ? (*share)->size : 0;
    if (wish->more > spool_request_limit(wish->limit, wish->is_answer) - own ||
        !lock_take(&use->lock, self, LOCK_PATIENCE))
        return false;
    use->used = (uint32_t)min_size(use->used, SPOOL_SHARES_MAX);
    while (use->used > 0 && use->shares[use->used - 1].owner == 0)
        use->used--;
    if (use->used == SPOOL_SHARES_MAX || !fits(use, wish))
        free_shares_of_the_dead(use, self);
    bool granted = fits(use, wish);
    if (granted && share != nullptr) {
        granted = *share != nullptr || (*share = new_share(use, self, wish)) != nullptr;
        if (granted)
            (*share)->size += wish->more;
    } else if (own > 0 && !wish->is_answer) {
        (*share)->size = 0; /* it will be refused, and must not take a rival down with it */
    }
    lock_release(&use->lock);
    return granted;
}
