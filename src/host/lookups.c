#include "host/layout.h"

enum { LOCK_PATIENCE = 200, RETURNING_SECONDS = 1, LASTING_SECONDS = 30 };

static constexpr int64_t VERIFIED_LIFETIME = DAY;
static constexpr int64_t REFUTED_LIFETIME = HOUR;
static constexpr int64_t UNANSWERED_LIFETIME = 30 * SECOND;
static constexpr int64_t NETWORK_LIFETIME = 30 * DAY;
static constexpr int64_t LANE_INTERVAL = SECOND / LANE_RATE;

/* A time that is much further off than any that we set is garbage. */
static bool is_ahead(int64_t time, int64_t now, int64_t longest)
{
    return time > now && time <= now + 2 * longest;
}

static struct dns_answer *find(struct dns_cache *cache, uint64_t id, int64_t now)
{
    struct dns_answer *set = cache->sets[id % DNS_CACHE_SETS];
    for (int way = 0; way < DNS_CACHE_WAYS; way++) {
        if (set[way].id == id && is_ahead(set[way].until, now, NETWORK_LIFETIME))
            return &set[way];
    }
    return nullptr;
}

static int64_t time_left(const struct dns_answer *answer, int64_t now)
{
    const int64_t until = answer->until;
    return is_ahead(until, now, NETWORK_LIFETIME) ? until - now : 0;
}

static struct dns_answer *next_to_lapse(struct dns_answer set[DNS_CACHE_WAYS], int64_t now)
{
    struct dns_answer *answer = &set[0];
    for (int way = 1; way < DNS_CACHE_WAYS; way++) {
        if (time_left(&set[way], now) < time_left(answer, now))
            answer = &set[way];
    }
    return answer;
}

static void keep(struct dns_cache *cache, uint64_t id, int domain, int64_t now, int64_t lifetime)
{
    struct dns_answer *answer = find(cache, id, now);
    if (answer == nullptr)
        answer = next_to_lapse(cache->sets[id % DNS_CACHE_SETS], now);
    answer->until = 0;
    answer->id = id;
    answer->domain = domain;
    answer->until = now + lifetime;
}

int lookups_find(struct host *host, uint64_t id, int64_t now)
{
    const struct dns_answer *answer = find(&host->shared->lookups.verified, id, now);
    const int domain = answer != nullptr ? answer->domain : DOMAIN_NONE;
    /* With no lock, another may have taken its place meanwhile. */
    return domain >= 0 && answer->id == id ? domain : DOMAIN_NONE;
}

/* Another thread may have read the clock later than this one, and come here first. */
static int seconds_between(uint16_t earlier, uint16_t later)
{
    return (uint16_t)(later - earlier + 1) - 1;
}

/* Returns the seconds since it was first seen. Whoever has been quiet longest is forgotten. */
static int note_sighting(struct lookups *lookups, uint64_t id, uint16_t second)
{
    struct sighting *set = lookups->sightings[id % SIGHTING_SETS];
    const uint16_t tag = (uint16_t)(id >> 48) | 1;
    struct sighting *sighting = &set[0];
    for (int way = 1; way < SIGHTING_WAYS && sighting->tag != tag; way++) {
        if (set[way].tag == tag || set[way].tag == 0 ||
            (sighting->tag != 0 && seconds_between(set[way].last_second, second) >
                                       seconds_between(sighting->last_second, second)))
            sighting = &set[way];
    }
    if (sighting->tag != tag)
        *sighting = (struct sighting){tag, second};
    sighting->last_second = second;
    return seconds_between(sighting->first_second, second);
}

static enum lookup_lane lane_of(struct lookups *lookups, const struct lookup_subject *subject,
                                int64_t now)
{
    if (subject->is_likely || find(&lookups->networks, subject->network, now) != nullptr)
        return LANE_LIKELY;
    const int age = note_sighting(lookups, subject->id, (uint16_t)(now / SECOND));
    if (age > LASTING_SECONDS)
        return LANE_LASTING;
    return age > RETURNING_SECONDS ? LANE_RETURNING : LANE_NEW;
}

static bool is_recent(const struct lookup_slot *slot, int64_t now)
{
    return slot->started > now - LOOKUP_PATIENCE && slot->started <= now + LOOKUP_PATIENCE;
}

/* A lookup cannot be called off, so it has its slot until it ends or its process does. */
static bool is_taken(const struct host *host, const struct lookup_slot *slot, int64_t now)
{
    const uint32_t owner = slot->owner;
    return owner != 0 && (is_recent(slot, now) || member_is_alive(&host->member, owner));
}

static struct lookup_slot *slot_under_way(struct host *host, uint64_t id, int64_t now)
{
    struct lookup_slot *slots = host->shared->lookups.slots;
    for (int i = 0; i < LOOKUP_SLOTS; i++) {
        if (slots[i].id == id && is_taken(host, &slots[i], now))
            return &slots[i];
    }
    return nullptr;
}

static struct lookup_slot *take_slot(struct host *host, int lane, uint64_t id, int64_t now)
{
    constexpr int64_t ALL_SPENT = LANE_BURST * LANE_INTERVAL;
    struct lookups *lookups = &host->shared->lookups;
    int64_t *spent_until = &lookups->spent_until[lane];
    const int64_t next =
        (is_ahead(*spent_until, now, ALL_SPENT) ? *spent_until : now) + LANE_INTERVAL;
    for (int i = 0; i < LANE_SLOTS && next <= now + ALL_SPENT; i++) {
        struct lookup_slot *slot = &lookups->slots[lane * LANE_SLOTS + i];
        if (is_taken(host, slot, now))
            continue;
        *spent_until = next;
        slot->started = now;
        slot->id = id;
        slot->owner = host->member.token;
        return slot;
    }
    return nullptr;
}

/* It lapses by itself, in case its waiter dies. */
static _Atomic int64_t *take_place(struct lookups *lookups, enum lookup_lane lane, int64_t now,
                                   int64_t deadline)
{
    for (int i = ((int)lane + 1) * LANE_SLOTS - 1; i >= 0; i--) {
        if (!is_ahead(lookups->waiters_until[i], now, LOOKUP_PATIENCE)) {
            lookups->waiters_until[i] = deadline;
            return &lookups->waiters_until[i];
        }
    }
    return nullptr;
}

static struct lookup_turn begin(struct host *host, const struct lookup_subject *subject,
                                int64_t now)
{
    struct lookups *lookups = &host->shared->lookups;
    const uint64_t id = subject->id;
    const enum lookup_lane lane = lane_of(lookups, subject, now);
    struct lookup_turn turn = {.slot = slot_under_way(host, id, now)};
    if (turn.slot == nullptr && find(&lookups->unverified, id, now) == nullptr &&
        lookups_find(host, id, now) == DOMAIN_NONE) {
        for (int tried = (int)lane; tried >= 0 && turn.slot == nullptr; tried--)
            turn.slot = take_slot(host, tried, id, now);
        turn.is_to_start = turn.slot != nullptr;
    }
    /* This stands if the process ends first, as a plain CGI does when the resolver is silent. */
    if (turn.is_to_start)
        keep(&lookups->unverified, id, DOMAIN_UNANSWERED, now, UNANSWERED_LIFETIME);
    if (turn.slot != nullptr && is_recent(turn.slot, now)) {
        turn.deadline = turn.slot->started + LOOKUP_PATIENCE;
        turn.place = take_place(lookups, lane, now, turn.deadline);
    }
    return turn;
}

struct lookup_turn lookups_begin(struct host *host, const struct lookup_subject *subject,
                                 int64_t now)
{
    struct lock *lock = &host->shared->lookups.lock;
    if (!lock_take(lock, &host->member, LOCK_PATIENCE))
        return (struct lookup_turn){};
    const struct lookup_turn turn = begin(host, subject, now);
    lock_release(lock);
    return turn;
}

void lookups_end(struct host *host, struct lookup_slot *slot, const struct lookup_subject *subject,
                 int domain, int64_t now)
{
    struct lookups *lookups = &host->shared->lookups;
    if (lock_take(&lookups->lock, &host->member, SECOND)) {
        if (domain >= 0) {
            keep(&lookups->verified, subject->id, domain, now, VERIFIED_LIFETIME);
            keep(&lookups->networks, subject->network, domain, now, NETWORK_LIFETIME);
        } else {
            keep(&lookups->unverified, subject->id, domain, now,
                 domain == DOMAIN_NONE ? REFUTED_LIFETIME : UNANSWERED_LIFETIME);
        }
        lock_release(&lookups->lock);
    }
    slot->owner = 0;
    lookups->ended++;
    word_wake(&lookups->ended);
}

int lookups_wait(struct host *host, const struct lookup_turn *turn, uint64_t id)
{
    struct lookups *lookups = &host->shared->lookups;
    for (;;) {
        const uint32_t ended = lookups->ended;
        const int64_t left = turn->deadline - clock_boot();
        if (left <= 0 || turn->slot->owner == 0 || turn->slot->id != id)
            break;
        word_wait(&lookups->ended, ended, left);
    }
    atomic_compare_exchange_strong(turn->place, &(int64_t){turn->deadline}, 0);
    const int64_t now = clock_boot();
    const int domain = lookups_find(host, id, now);
    const struct dns_answer *other = find(&lookups->unverified, id, now);
    return domain == DOMAIN_NONE && other != nullptr ? other->domain : domain;
}
