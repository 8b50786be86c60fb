/*
 * Each request that waits, or runs under `concurrent`, has a seat in the shared page. A seat
 * lists claims, each on a pool of slots. There are no counters to go wrong: a pool's use is the
 * number of running seats that claim it.
 *
 * A seat's thread holds its robust mutex, so whoever can take that mutex has found a dead worker,
 * and frees the seat. Whoever changes anything then calls the waiters that can now run. Waiters
 * also look for themselves a few times a second, in case nobody else is left to.
 */
#include "queue/slots.h"

#include <string.h>

#include "util/number.h"
#include "util/thread.h"

enum { LOOK_INTERVAL = 200, BRIEF_PATIENCE = 50 };

/* The seats in use, gathered once each time the lock is taken. */
struct room {
    struct seats *seats;
    size_t count;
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

static bool is_waiting(const struct seat *seat)
{
    return seat->state == SEAT_DELAYED || seat->state == SEAT_QUEUED;
}

static bool enter_room(struct room *room, struct seats *seats, int64_t patience)
{
    if (!robust_lock(&seats->lock, patience))
        return false;
    room->seats = seats;
    room->count = 0;
    for (size_t i = 0; i < min_size(seats->ready, SEATS_MAX); i++) {
        struct seat *seat = &seats->seats[i];
        if (seat->state == SEAT_FREE)
            continue;
        if (robust_lock(&seat->occupant, 0)) {
            seat->state = SEAT_FREE;
            pthread_mutex_unlock(&seat->occupant);
        } else {
            room->taken[room->count++] = seat;
        }
    }
    return true;
}

static void leave_room(const struct room *room)
{
    pthread_mutex_unlock(&room->seats->lock);
}

static uint32_t count_in_pool(const struct room *room, uint64_t pool, enum seat_state state)
{
    uint32_t count = 0;
    for (size_t i = 0; i < room->count; i++)
        count += room->taken[i]->state == state && claims_pool(room->taken[i], pool);
    return count;
}

static int full_claim(const struct room *room, const struct seat *seat)
{
    for (size_t i = 0; i < claims_of(seat); i++) {
        if (count_in_pool(room, seat->claims[i].pool, SEAT_RUNNING) >= seat->claims[i].slots)
            return (int)i;
    }
    return NO_CLAIM;
}

/* A waiter's place in the order: by plan, then by what its client has already, then by arrival. */
struct place_in_line {
    struct seat *seat;
    size_t held;
};

static struct place_in_line place_of_seat(const struct room *room, struct seat *seat,
                                          bool count_waiting)
{
    struct place_in_line place = {seat, 0};
    for (size_t i = 0; i < room->count; i++) {
        const struct seat *other = room->taken[i];
        place.held += other->client == seat->client &&
                      (other->state == SEAT_RUNNING || (count_waiting && is_waiting(other)));
    }
    return place;
}

static bool goes_before(struct place_in_line a, struct place_in_line b)
{
    if (a.seat->rank != b.seat->rank)
        return a.seat->rank < b.seat->rank;
    return a.held != b.held ? a.held < b.held : a.seat->ticket < b.seat->ticket;
}

static void call(struct seat *seat, enum seat_state state)
{
    seat->state = state;
    sem_post(&seat->called);
}

static void hand_out_slots(const struct room *room)
{
    for (;;) {
        struct place_in_line first = {0};
        for (size_t i = 0; i < room->count; i++) {
            if (room->taken[i]->state != SEAT_QUEUED ||
                full_claim(room, room->taken[i]) != NO_CLAIM)
                continue;
            const struct place_in_line place = place_of_seat(room, room->taken[i], false);
            if (first.seat == NULL || goes_before(place, first))
                first = place;
        }
        if (first.seat == NULL)
            return;
        call(first.seat, SEAT_RUNNING);
    }
}

/* Drops the last in line while more than `most` wait: for a pool, or with 0, for anything. */
static void trim_queue(const struct room *room, uint64_t pool, int64_t most)
{
    struct place_in_line last = {0};
    int64_t waiting = 0;
    for (size_t i = 0; i < room->count; i++) {
        struct seat *seat = room->taken[i];
        if (pool != 0 ? seat->state != SEAT_QUEUED || !claims_pool(seat, pool) : !is_waiting(seat))
            continue;
        waiting++;
        const struct place_in_line place = place_of_seat(room, seat, true);
        if (last.seat == NULL || goes_before(last, place))
            last = place;
    }
    if (waiting > most && last.seat != NULL)
        call(last.seat, SEAT_DROPPED);
}

/* Runs it if it can run. Otherwise it, or someone behind it, may have to go. */
static void join_queue(const struct room *room, struct seat *seat, const struct seat_wish *wish)
{
    hand_out_slots(room);
    for (size_t i = 0; i < claims_of(seat) && seat->state == SEAT_QUEUED; i++) {
        if (seat->claims[i].queue < SEATS_MAX)
            trim_queue(room, seat->claims[i].pool, seat->claims[i].queue);
    }
    if (is_waiting(seat))
        trim_queue(room, 0, wish->max_waiting);
}

static struct seat *take_seat(struct room *room, const struct seat_wish *wish)
{
    struct seats *seats = room->seats;
    for (size_t i = 0; i < SEATS_MAX; i++) {
        struct seat *seat = &seats->seats[i];
        if (i >= seats->ready) {
            robust_init(&seat->occupant);
            seat->state = SEAT_FREE;
            seats->ready = (uint32_t)i + 1;
        }
        if (seat->state != SEAT_FREE || !robust_lock(&seat->occupant, 0))
            continue;
        sem_init(&seat->called, 1, 0);
        seat->rank = wish->rank;
        seat->client = wish->client;
        seat->ticket = seats->tickets++;
        seat->claim_count = (uint32_t)wish->claim_count;
        memcpy(seat->claims, wish->claims, wish->claim_count * sizeof *wish->claims);
        seat->state = wish->delay > 0 ? SEAT_DELAYED : SEAT_QUEUED;
        return room->taken[room->count++] = seat;
    }
    return NULL;
}

/* Fills in `seating` and returns true, once the seat runs or has been dropped. */
static bool is_decided(const struct room *room, struct seating *seating)
{
    struct seat *seat = seating->seat;
    if (seat->state == SEAT_QUEUED)
        seating->waited = true;
    if (is_waiting(seat))
        return false;
    for (size_t i = 0; i < claims_of(seat); i++)
        seating->running[i] = count_in_pool(room, seat->claims[i].pool, SEAT_RUNNING);
    if (seat->state != SEAT_RUNNING) {
        seating->full_claim = full_claim(room, seat);
        seat->state = SEAT_FREE;
        pthread_mutex_unlock(&seat->occupant);
        seating->seat = NULL;
    }
    return true;
}

/* Moves a waiting seat on by the clock, and returns how long it may sleep. */
static int64_t keep_time(const struct room *room, struct seat *seat, const struct seat_wish *wish,
                         int64_t elapsed)
{
    if (seat->state == SEAT_DELAYED && elapsed >= wish->delay) {
        seat->state = SEAT_QUEUED;
        join_queue(room, seat, wish);
    }
    if (seat->state == SEAT_QUEUED && elapsed >= wish->delay + wish->wait)
        seat->state = SEAT_DROPPED;
    if (seat->state == SEAT_DELAYED)
        return wish->delay - elapsed;
    return min64(wish->delay + wish->wait - elapsed, LOOK_INTERVAL);
}

struct seating slots_enter(struct host *host, const struct seat_wish *wish, int64_t patience)
{
    struct seats *seats = &host->seats;
    const int64_t arrived = clock_boot();
    struct seating seating = {.full_claim = NO_CLAIM};
    struct room room;
    while (enter_room(&room, seats, patience)) {
        if (seating.seat != NULL) {
            hand_out_slots(&room);
        } else if ((seating.seat = take_seat(&room, wish)) != NULL) {
            join_queue(&room, seating.seat, wish);
        } else {
            leave_room(&room);
            return seating;
        }
        const int64_t sleep = keep_time(&room, seating.seat, wish, clock_boot() - arrived);
        const bool decided = is_decided(&room, &seating);
        leave_room(&room);
        if (decided)
            return seating;
        thread_wait(&seating.seat->called, sleep);
    }
    if (seating.seat != NULL)
        pthread_mutex_unlock(&seating.seat->occupant);
    return (struct seating){.broken = true, .full_claim = NO_CLAIM};
}

void slots_leave(struct host *host, struct seat *seat)
{
    struct seats *seats = &host->seats;
    /* This alone gives the seat up: the next to enter the room takes it for a dead worker's. */
    pthread_mutex_unlock(&seat->occupant);
    struct room room;
    if (enter_room(&room, seats, BRIEF_PATIENCE)) {
        hand_out_slots(&room);
        leave_room(&room);
    }
}

struct crowd slots_crowd(struct host *host, uint64_t limit)
{
    struct seats *seats = &host->seats;
    struct crowd crowd = {0};
    struct room room;
    if (!enter_room(&room, seats, BRIEF_PATIENCE))
        return crowd;
    for (size_t i = 0; i < room.count; i++) {
        const struct seat *seat = room.taken[i];
        bool counts = limit == 0;
        for (size_t claim = 0; claim < claims_of(seat); claim++)
            counts = counts || seat->claims[claim].limit == limit;
        crowd.running += counts && seat->state == SEAT_RUNNING;
        crowd.waiting += counts && is_waiting(seat);
    }
    leave_room(&room);
    return crowd;
}
