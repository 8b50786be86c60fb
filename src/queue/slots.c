/*
 * Each request that waits, or runs under `concurrent`, has a seat in the host's memory. A seat
 * lists claims, each on a pool of slots. There are no counters to go wrong: whoever takes the lock
 * counts the seats afresh, in one pass.
 *
 * Whoever changes anything then calls the waiters that can now run. Seats of dead processes are
 * looked for several times a second, by a newcomer or else by one of the waiters.
 */
#include "queue/slots.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "util/number.h"

enum { LOOK_INTERVAL = 50, SLEEP_MAX = 200, BRIEF_PATIENCE = 50 };

/* How many seats a pool or a client has. Both go by a hash, so they share one table. */
struct seat_count {
    uint64_t id;
    uint32_t running;
    uint32_t waiting;
};

/* The seats in use, gathered once each time the lock is taken. */
struct room {
    struct seats *seats;
    struct seat_count *counts;
    size_t count_room;
    size_t size;
    struct seat *taken[SEATS_MAX];
};

static size_t claims_of(const struct seat *seat)
{
    return min_size(seat->claim_count, SEAT_CLAIMS_MAX);
}

static bool claims_pool(const struct seat *seat, uint64_t pool)
{
    for (size_t i = 0; i < claims_of(seat); i++) {
        if (seat->claims[i].pool == pool)
            return true;
    }
    return false;
}

static bool is_waiting(enum seat_state state)
{
    return state == SEAT_DELAYED || state == SEAT_QUEUED;
}

static struct seat_count *count_of(const struct room *room, uint64_t id)
{
    size_t i = id % room->count_room;
    while (room->counts[i].id != id && room->counts[i].id != 0)
        i = (i + 1) % room->count_room;
    room->counts[i].id = id;
    return &room->counts[i];
}

static void count_seat(const struct room *room, const struct seat *seat, enum seat_state state,
                       int32_t change)
{
    struct seat_count *client = count_of(room, seat->client);
    client->waiting += is_waiting(state) ? (uint32_t)change : 0;
    client->running += state == SEAT_RUNNING ? (uint32_t)change : 0;
    for (size_t i = 0; i < claims_of(seat) && state == SEAT_RUNNING; i++)
        count_of(room, seat->claims[i].pool)->running += (uint32_t)change;
}

/* An owner may free its seat at any time, with no lock. Then this does nothing. */
static void move_seat(const struct room *room, struct seat *seat, enum seat_state to)
{
    uint32_t from = seat->state;
    if (!is_waiting(from) || !atomic_compare_exchange_strong(&seat->state, &from, to))
        return;
    count_seat(room, seat, from, -1);
    count_seat(room, seat, to, 1);
}

static void call(const struct room *room, struct seat *seat, enum seat_state to)
{
    move_seat(room, seat, to);
    if (seat->is_asleep)
        word_wake(&seat->state);
}

static bool is_time_to_look(const struct seats *seats)
{
    return (uint64_t)(clock_boot() - seats->looked) >= LOOK_INTERVAL;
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

static bool enter_room(struct room *room, struct host *host, int64_t patience)
{
    struct seats *seats = room->seats = host_seats(host);
    if (!lock_take(&seats->lock, host_member(host), patience))
        return false;
    seats->used = (uint32_t)min_size(seats->used, SEATS_MAX);
    if (is_time_to_look(seats))
        free_seats_of_the_dead(seats, host_member(host));
    size_t ids = 1 + SEAT_CLAIMS_MAX; /* a newcomer's */
    room->size = 0;
    for (struct seat *seat = seats->seats; seat < seats->seats + seats->used; seat++) {
        if (seat->state != SEAT_FREE) {
            room->taken[room->size++] = seat;
            ids += 1 + claims_of(seat);
        }
    }
    seats->used = room->size > 0 ? (uint32_t)(room->taken[room->size - 1] - seats->seats) + 1 : 0;
    room->count_room = 2 * ids;
    room->counts = alloc_zeroed(room->count_room, sizeof *room->counts);
    for (size_t i = 0; i < room->size; i++)
        count_seat(room, room->taken[i], room->taken[i]->state, 1);
    return true;
}

static void leave_room(const struct room *room)
{
    lock_release(&room->seats->lock);
    free(room->counts);
}

static int full_claim(const struct room *room, const struct seat *seat)
{
    for (size_t i = 0; i < claims_of(seat); i++) {
        if (count_of(room, seat->claims[i].pool)->running >= seat->claims[i].slots)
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

static void hand_out_slots(const struct room *room)
{
    for (;;) {
        struct seat *first = NULL;
        for (size_t i = 0; i < room->size; i++) {
            struct seat *seat = room->taken[i];
            if (seat->state == SEAT_QUEUED && full_claim(room, seat) == NO_CLAIM &&
                (first == NULL || goes_before(room, seat, first, false)))
                first = seat;
        }
        if (first == NULL)
            return;
        call(room, first, SEAT_RUNNING);
    }
}

/* Drops the last in line if more than `most` wait: for a pool, or with 0, for anything. */
static void trim_queue(const struct room *room, uint64_t pool, int64_t most)
{
    struct seat *last = NULL;
    int64_t waiting = 0;
    for (size_t i = 0; i < room->size; i++) {
        struct seat *seat = room->taken[i];
        if (pool != 0 ? seat->state != SEAT_QUEUED || !claims_pool(seat, pool)
                      : !is_waiting(seat->state))
            continue;
        waiting++;
        if (last == NULL || goes_before(room, last, seat, true))
            last = seat;
    }
    if (waiting > most && last != NULL)
        call(room, last, SEAT_DROPPED);
}

/* Runs it if it can run. Otherwise it, or someone behind it, may have to go. */
static void join_queue(const struct room *room, struct seat *seat, const struct seat_wish *wish)
{
    hand_out_slots(room);
    for (size_t i = 0; i < claims_of(seat) && seat->state == SEAT_QUEUED; i++) {
        if (seat->claims[i].queue < SEATS_MAX)
            trim_queue(room, seat->claims[i].pool, seat->claims[i].queue);
    }
    if (is_waiting(seat->state))
        trim_queue(room, 0, wish->max_waiting);
}

static struct seat *take_seat(struct room *room, uint32_t owner, const struct seat_wish *wish)
{
    assert(wish->claim_count <= SEAT_CLAIMS_MAX);
    struct seats *seats = room->seats;
    size_t number = 0;
    while (number < room->size && room->taken[number] == &seats->seats[number])
        number++;
    if (number == SEATS_MAX)
        return NULL;
    struct seat *seat = &seats->seats[number];
    seat->owner = owner;
    seat->is_asleep = false;
    seat->rank = wish->rank;
    seat->client = wish->client;
    seat->ticket = seats->tickets++;
    seat->claim_count = (uint16_t)wish->claim_count;
    memcpy(seat->claims, wish->claims, wish->claim_count * sizeof *wish->claims);
    seat->state = wish->delay > 0 ? SEAT_DELAYED : SEAT_QUEUED;
    seats->used = (uint32_t)max64(seats->used, (int64_t)number + 1);
    count_seat(room, seat, seat->state, 1);
    return room->taken[room->size++] = seat;
}

/* Fills in `seating` and returns true, once the seat runs or has been dropped. */
static bool is_decided(const struct room *room, struct seating *seating)
{
    struct seat *seat = seating->seat;
    if (seat->state == SEAT_QUEUED)
        seating->waited = true;
    seat->is_asleep = is_waiting(seat->state);
    if (seat->is_asleep)
        return false;
    for (size_t i = 0; i < claims_of(seat); i++)
        seating->running[i] = count_of(room, seat->claims[i].pool)->running;
    if (seat->state != SEAT_RUNNING) {
        seating->full_claim = full_claim(room, seat);
        seat->state = SEAT_FREE;
        seating->seat = NULL;
    }
    return true;
}

/* Moves a waiting seat on by the clock, and returns how long after its arrival it next must. */
static int64_t keep_time(const struct room *room, struct seat *seat, const struct seat_wish *wish,
                         int64_t elapsed)
{
    if (seat->state == SEAT_DELAYED && elapsed >= wish->delay) {
        move_seat(room, seat, SEAT_QUEUED);
        join_queue(room, seat, wish);
    }
    if (seat->state == SEAT_QUEUED && elapsed >= wish->delay + wish->wait)
        move_seat(room, seat, SEAT_DROPPED);
    return wish->delay + (seat->state == SEAT_DELAYED ? 0 : wish->wait);
}

/* Returns when it is called, its time is up, or nobody has looked for the dead lately. */
static void sleep_in_seat(const struct seats *seats, struct seat *seat, int64_t until)
{
    const uint32_t state = seat->state;
    for (int64_t left; is_waiting(state) && (left = until - clock_boot()) > 0;) {
        word_wait(&seat->state, state, min64(left, SLEEP_MAX));
        if (seat->state != state || is_time_to_look(seats))
            return;
    }
}

struct seating slots_enter(struct host *host, const struct seat_wish *wish, int64_t patience)
{
    const int64_t arrived = clock_boot();
    struct seating seating = {.full_claim = NO_CLAIM};
    struct room room;
    while (enter_room(&room, host, patience)) {
        if (seating.seat != NULL) {
            hand_out_slots(&room);
        } else if ((seating.seat = take_seat(&room, host_member(host)->token, wish)) != NULL) {
            join_queue(&room, seating.seat, wish);
        } else {
            leave_room(&room);
            return seating;
        }
        const int64_t next = keep_time(&room, seating.seat, wish, clock_boot() - arrived);
        const bool decided = is_decided(&room, &seating);
        leave_room(&room);
        if (decided)
            return seating;
        sleep_in_seat(room.seats, seating.seat, arrived + next);
    }
    if (seating.seat != NULL)
        seating.seat->state = SEAT_FREE;
    return (struct seating){.broken = true, .full_claim = NO_CLAIM};
}

void slots_leave(struct host *host, struct seat *seat)
{
    seat->state = SEAT_FREE;
    struct room room;
    if (enter_room(&room, host, BRIEF_PATIENCE)) {
        hand_out_slots(&room);
        leave_room(&room);
    }
}

struct crowd slots_crowd(struct host *host, uint64_t limit)
{
    struct crowd crowd = {0};
    struct room room;
    if (!enter_room(&room, host, BRIEF_PATIENCE))
        return crowd;
    hand_out_slots(&room);
    for (size_t i = 0; i < room.size; i++) {
        const struct seat *seat = room.taken[i];
        bool counts = limit == 0;
        for (size_t claim = 0; claim < claims_of(seat); claim++)
            counts = counts || seat->claims[claim].limit == limit;
        crowd.running += counts && seat->state == SEAT_RUNNING;
        crowd.waiting += counts && is_waiting(seat->state);
    }
    leave_room(&room);
    return crowd;
}
