/*
 * A seat lists claims, each on a pool of slots. There are no counters to go wrong: whoever takes
 * the lock counts the seats afresh, in one pass.
 *
 * An automatic pool has two slots for each core. While cores are idle all the same, more programs
 * start beside the slots. All of them must fit in memory.
 */
#include "queue/room.h"

#include <stdlib.h>
#include <string.h>

#include "queue/capacity.h"
#include "util/number.h"

enum { LOOK_INTERVAL = 50 };

/* How many seats a pool or a client has. Both go by a hash, so they share one table. */
struct seat_count {
    uint64_t id;
    uint32_t running;
    uint32_t waiting;
};

static struct seat_count *count_of(const struct room *room, uint64_t id)
{
    size_t i = id % room->count_room;
    while (room->counts[i].id != id && room->counts[i].id != 0)
        i = (i + 1) % room->count_room;
    room->counts[i].id = id;
    return &room->counts[i];
}

static void count_seat(struct room *room, const struct seat *seat, enum seat_state state,
                       int32_t change)
{
    struct seat_count *client = count_of(room, seat->client);
    client->waiting += is_waiting(state) ? (uint32_t)change : 0;
    if (state != SEAT_RUNNING)
        return;
    client->running += (uint32_t)change;
    room->running += seat->size > 0 ? change : 0;
    room->promised += change * min64(max64(seat->size, 0), NUMBER_HUGE / SEATS_MAX);
    for (size_t i = 0; i < claims_of(seat); i++) {
        if (!(seat->is_beside && seat->claims[i].is_auto))
            count_of(room, seat->claims[i].pool)->running += (uint32_t)change;
    }
}

static bool is_long_ago(int64_t then)
{
    return (uint64_t)clock_boot() - (uint64_t)then >= LOOK_INTERVAL;
}

bool room_needs_a_visit(struct seats *seats)
{
    int64_t visited = seats->visited;
    return is_long_ago(seats->looked) && is_long_ago(visited) &&
           atomic_compare_exchange_strong(&seats->visited, &visited, clock_boot());
}

static void free_seats_of_the_dead(struct seats *seats, const struct member *self)
{
    seats->looked = clock_boot();
    uint32_t alive = self->token;
    for (struct seat *seat = seats->seats; seat < seats->seats + seats->used; seat++) {
        if (seat->state == SEAT_FREE || seat->owner == alive)
            continue;
        if (member_is_alive(self, seat->owner))
            alive = seat->owner;
        else
            seat->state = SEAT_FREE;
    }
}

bool room_enter(struct room *room, struct host *host, int64_t patience)
{
    struct seats *seats = host_seats(host);
    if (!lock_take(&seats->lock, host_member(host), patience))
        return false;
    seats->used = (uint32_t)min_size(seats->used, SEATS_MAX);
    if (is_long_ago(seats->looked))
        free_seats_of_the_dead(seats, host_member(host));
    *room = (struct room){.seats = seats, .now = clock_boot(), .spare = -1};
    room->taken = alloc_resize(nullptr, seats->used + 1, sizeof(struct seat *));
    size_t ids = 1 + SEAT_CLAIMS_MAX; /* a newcomer's */
    for (struct seat *seat = seats->seats; seat < seats->seats + seats->used; seat++) {
        if (seat->state != SEAT_FREE) {
            room->taken[room->size++] = seat;
            ids += 1 + claims_of(seat);
        }
    }
    seats->used = room->size > 0 ? (uint32_t)(room->taken[room->size - 1] - seats->seats) + 1 : 0;
    room->count_room = 2 * ids;
    room->counts = alloc_zeroed(room->count_room, sizeof *room->counts);
    for (size_t i = 0; i < room->size; i++) {
        const struct seat *seat = room->taken[i];
        count_seat(room, seat, seat->state, 1);
        if (is_waiting(seat->state))
            room->oldest_wait = max64(room->oldest_wait, room->now - max64(seat->since, 0));
    }
    return true;
}

static void call(struct seat *seat)
{
    seat->calls++;
    if (seat->is_asleep)
        word_wake(&seat->calls);
}

static bool waits_for_the_machine(const struct seat *seat)
{
    return seat->state == SEAT_QUEUED && seat->size > 0;
}

/* Nothing tells when a core falls idle, so one waiter keeps looking: the one that will stay
 * longest. */
static void appoint_lookout(const struct room *room)
{
    struct seats *seats = room->seats;
    if (seats->lookout < seats->used && waits_for_the_machine(&seats->seats[seats->lookout]))
        return;
    struct seat *newest = nullptr;
    for (size_t i = 0; i < room->size; i++) {
        if (waits_for_the_machine(room->taken[i]) &&
            (newest == nullptr || room->taken[i]->ticket > newest->ticket))
            newest = room->taken[i];
    }
    seats->lookout = newest != nullptr ? (uint32_t)(newest - seats->seats) : SEATS_MAX;
    if (newest != nullptr)
        call(newest);
}

void room_leave(struct room *room)
{
    appoint_lookout(room);
    lock_release(&room->seats->lock);
    free(room->taken);
    free(room->counts);
}

struct seat *room_add(struct room *room, const struct seat *seat)
{
    struct seats *seats = room->seats;
    size_t number = 0;
    while (number < room->size && room->taken[number] == &seats->seats[number])
        number++;
    if (number == SEATS_MAX)
        return nullptr;
    struct seat *place = &seats->seats[number];
    /* Its state comes last, so that a process which dies here leaves a free seat. */
    const size_t rest = offsetof(struct seat, owner);
    memcpy((char *)place + rest, (const char *)seat + rest, sizeof *seat - rest);
    place->ticket = seats->tickets++;
    place->since = room->now;
    place->state = seat->state;
    seats->used = (uint32_t)max64(seats->used, (int64_t)number + 1);
    count_seat(room, place, seat->state, 1);
    return room->taken[room->size++] = place;
}

/* An owner may free its seat at any time, with no lock. Then this does nothing. */
void room_move(struct room *room, struct seat *seat, enum seat_state to)
{
    uint32_t from = seat->state;
    if (!is_waiting(from) || !atomic_compare_exchange_strong(&seat->state, &from, to))
        return;
    count_seat(room, seat, from, -1);
    count_seat(room, seat, to, 1);
    call(seat);
}

void room_step_aside(struct room *room, struct seat *seat)
{
    if (seat->state != SEAT_RUNNING)
        return;
    count_seat(room, seat, SEAT_RUNNING, -1);
    seat->is_beside = true;
    count_seat(room, seat, SEAT_RUNNING, 1);
}

bool room_is_over(const struct room *room, const struct claim *claim, uint32_t extra)
{
    const int64_t slots = claim->is_auto ? capacity_slots(&room->seats->capacity) : claim->slots;
    return count_of(room, claim->pool)->running + extra >
           (claim->is_half ? (slots + 1) / 2 : slots);
}

static bool has_spare_core(struct room *room)
{
    if (room->spare < 0)
        room->spare = capacity_spare(&room->seats->capacity, machine_runnable());
    return room->spare > 0;
}

/* One program always may, or a large one would never run. */
static bool fits_in_memory(const struct room *room, const struct seat *seat)
{
    return seat->size == 0 || room->running == 0 ||
           seat->size <= capacity_memory_left(&room->seats->capacity, room->promised);
}

int room_obstacle(struct room *room, const struct seat *seat)
{
    for (size_t i = 0; i < claims_of(seat); i++) {
        const struct claim *claim = &seat->claims[i];
        const bool is_cgi = claim->is_auto && seat->size > 0;
        if (claim->is_dry)
            continue;
        if ((is_cgi && !fits_in_memory(room, seat)) ||
            (room_is_over(room, claim, 1) && !(is_cgi && has_spare_core(room))))
            return (int)i;
    }
    return NO_CLAIM;
}

/* The order of waiters: by plan, then by what the client has already, then by arrival. */
static bool goes_before(const struct room *room, const struct seat *a, const struct seat *b,
                        bool count_waiting)
{
    if (a->rank != b->rank)
        return a->rank < b->rank;
    const struct seat_count *of_a = count_of(room, a->client);
    const struct seat_count *of_b = count_of(room, b->client);
    const uint32_t held_by_a = of_a->running + (count_waiting ? of_a->waiting : 0);
    const uint32_t held_by_b = of_b->running + (count_waiting ? of_b->waiting : 0);
    return held_by_a != held_by_b ? held_by_a < held_by_b : a->ticket < b->ticket;
}

static void let_run(struct room *room, struct seat *seat)
{
    for (size_t i = 0; i < claims_of(seat) && seat->size > 0 && !seat->is_beside; i++) {
        const struct claim *claim = &seat->claims[i];
        seat->is_beside = claim->is_auto && room_is_over(room, claim, 1) && has_spare_core(room);
    }
    if (seat->is_beside)
        room->seats->spare_used = room->now;
    room->spare -= room->spare > 0 && seat->is_asleep; /* else it was counted as runnable */
    seat->since = room->now;
    room_move(room, seat, SEAT_RUNNING);
}

void room_hand_out(struct room *room)
{
    for (;;) {
        struct seat *first = nullptr;
        for (size_t i = 0; i < room->size; i++) {
            struct seat *seat = room->taken[i];
            if (seat->state == SEAT_QUEUED && room_obstacle(room, seat) == NO_CLAIM &&
                (first == nullptr || goes_before(room, seat, first, false)))
                first = seat;
        }
        if (first == nullptr)
            return;
        let_run(room, first);
    }
}

static bool waits_for(const struct seat *seat, uint64_t pool)
{
    bool claims_it = false;
    for (size_t i = 0; i < claims_of(seat); i++)
        claims_it = claims_it || seat->claims[i].pool == pool;
    return pool != 0 ? seat->state == SEAT_QUEUED && claims_it : is_waiting(seat->state);
}

void room_trim(struct room *room, uint64_t pool, int64_t most)
{
    for (int64_t waiting = (int64_t)room->size + 1; --waiting > most;) {
        struct seat *last = nullptr;
        waiting = 0;
        for (size_t i = 0; i < room->size; i++) {
            struct seat *seat = room->taken[i];
            if (!waits_for(seat, pool))
                continue;
            waiting++;
            if (last == nullptr || goes_before(room, last, seat, true))
                last = seat;
        }
        if (waiting > most && last != nullptr)
            room_move(room, last, SEAT_DROPPED);
    }
}
