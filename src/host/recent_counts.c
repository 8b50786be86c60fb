#include "host/layout.h"
#include "util/number.h"

/* If its holder is stopped, a count that starts twice is better than a request held up. */
enum { LOCK_PATIENCE = 5 };

static struct recent *find(struct recent_counts *counts, uint64_t id, int64_t now)
{
    struct recent *set = counts->sets[id % RECENT_SETS];
    for (int way = 0; way < RECENT_WAYS; way++) {
        if (set[way].id == id && set[way].until > now)
            return &set[way];
    }
    return nullptr;
}

/* Takes the place of a lapsed count, or else of the lowest. */
static struct recent *start(struct recent_counts *counts, uint64_t id, int64_t now,
                            int64_t lifetime)
{
    struct recent *set = counts->sets[id % RECENT_SETS];
    struct recent *recent = &set[0];
    for (int way = 1; way < RECENT_WAYS && recent->until > now; way++) {
        if (set[way].until <= now || set[way].count < recent->count)
            recent = &set[way];
    }
    recent->until = 0;
    recent->count = 0;
    recent->id = id;
    recent->until = now + lifetime;
    return recent;
}

int64_t recent_count(struct host *host, enum recent_name name, uint64_t id, int64_t now,
                     int64_t lifetime)
{
    struct recent_counts *counts = &host->shared->recent[name];
    struct recent *recent = find(counts, id, now);
    if (recent == nullptr) {
        const bool locked = lock_take(&counts->lock, &host->member, LOCK_PATIENCE);
        recent = find(counts, id, now);
        if (recent == nullptr)
            recent = start(counts, id, now, lifetime);
        if (locked)
            lock_release(&counts->lock);
    }
    return ++recent->count;
}

bool recent_have(struct host *host, enum recent_name name, uint64_t id, int64_t now)
{
    return find(&host->shared->recent[name], id, now) != nullptr;
}

void recent_forget(struct host *host, enum recent_name name, uint64_t id)
{
    for (struct recent *recent; (recent = find(&host->shared->recent[name], id, 0)) != nullptr;)
        recent->until = 0;
}

bool log_once(struct host *host, enum log_kind kind, uint64_t id)
{
    const int64_t pause = kind == LOG_UNTRUSTED_PROXY ? DAY : MINUTE;
    return recent_count(host, RECENT_LOGGED, hash_pair(kind, id), clock_boot(), pause) == 1;
}
