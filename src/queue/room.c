/*
 * A seat lists claims, each on a pool of slots. There are no counters to go wrong: whoever takes
 * the lock counts the seats afresh, in one pass.
 *
 * An automatic pool has two slots for each core. While cores are idle all the same, more programs
 * start beside the slots. All of them must fit in memory.
 *
 * Requests on spare time have a second pool, so that they never hold the slots of the others. A
 * FastCGI app cannot be given a low priority, so they get only half of the cores and any idle ones.
 */
#include "queue/room.h"

#include <stdlib.h>
#include <string.h>

#include "queue/capacity.h"
#include "queue/flows.h"
#include "queue/order.h"
#include "util/number.h"

enum { LOOK_INTERVAL = 50 };

struct seat_count *room_count(const struct room *room, uint64_t id)
{
    size_t i = id % room->count_room;
    while (room->counts[i].id != id && room->counts[i].id != 0)
        i = (i + 1) % room->count_room;
    room->counts[i].id = id;
    return &room->counts[i];
}

static uint64_t spare_pool_of(const struct claim *claim)
{
    return hash_pair(claim->pool, 1);
}

static bool is_cgi(const struct seat *seat)
{
    return seat->size > 0;
}

static void count_claim(const struct room *room, const struct seat *seat, const struct claim *claim,
                        uint32_t change)
{
    const bool is_spare = claim->is_auto && seat->is_spare;
    const bool holds_slot = !(claim->is_auto && seat->is_beside);
    if (holds_slot && !(is_spare && is_cgi(seat)))
        room_count(room, claim->pool)->running += change;
    if (is_spare && (holds_slot || !is_cgi(seat)))
        room_count(room, spare_pool_of(claim))->running += change;
}

static void count_seat(struct room *room, const struct seat *seat, enum seat_state state,
                       int32_t change)
{
    struct seat_count *client = room_count(room, seat->client);
    if (is_waiting(state)) {
        room->queued_clients -= client->waiting > 0;
        client->waiting += (uint32_t)change;
        room->queued_clients += client->waiting > 0;
    }
    if (state != SEAT_RUNNING)
        return;
    client->running += (uint32_t)change;
    room->running += is_cgi(seat) ? change : 0;
    room->promised += change * min64(max64(seat->size, 0), NUMBER_HUGE / SEATS_MAX);
    for (size_t i = 0; i < claims_of(seat); i++)
        count_claim(room, seat, &seat->claims[i], (uint32_t)change);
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
    room->count_room = 2 * ids; /* a claim may have a spare pool as well */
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
    return seat->state == SEAT_QUEUED && is_cgi(seat);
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

void room_expect_size(const struct room *room, struct seat *seat)
{
    struct seats *seats = room->seats;
    if (seat->program != 0)
        seat->size = kinds_size(&seats->kinds, &seat->flow.path,
                                capacity_size(&seats->capacity, seat->program));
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

void room_demote(struct room *room, struct seat *seat)
{
    const pid_t group = seat->group;
    if (group <= 0 || seat->pid_namespace != machine_pid_namespace())
        return;
    count_seat(room, seat, SEAT_RUNNING, -1);
    seat->is_spare = true;
    count_seat(room, seat, SEAT_RUNNING, 1);
    machine_demote_group(group);
}

bool room_is_over(const struct room *room, const struct claim *claim, uint32_t extra)
{
    const int64_t slots = claim->is_auto ? capacity_slots(&room->seats->capacity) : claim->slots;
    return room_count(room, claim->pool)->running + extra >
           (claim->is_half ? (slots + 1) / 2 : slots);
}

/* How many more tasks could want a core before there were two for each. */
static int64_t spare_tasks(struct room *room)
{
    if (room->spare < 0)
        room->spare = capacity_spare(&room->seats->capacity, machine_runnable());
    return room->spare;
}

/* One program always may, or a large one would never run. */
static bool fits_in_memory(const struct room *room, const struct seat *seat)
{
    return seat->size == 0 || room->running == 0 ||
           seat->size <= capacity_memory_left(&room->seats->capacity, room->promised);
}

static bool has_free_slot(const struct room *room, const struct seat *seat,
                          const struct claim *claim)
{
    if (seat->is_spare && !is_cgi(seat))
        return 2 * (int64_t)room_count(room, spare_pool_of(claim))->running <
               max64(room->seats->capacity.cores, 1);
    struct claim own = *claim;
    own.pool = seat->is_spare ? spare_pool_of(claim) : claim->pool;
    return !room_is_over(room, &own, 1);
}

static bool machine_has_room(struct room *room, const struct seat *seat, const struct claim *claim)
{
    if (is_cgi(seat))
        return fits_in_memory(room, seat) &&
               (has_free_slot(room, seat, claim) || spare_tasks(room) > 0);
    return !room_is_over(room, claim, 1) &&
           (has_free_slot(room, seat, claim) || spare_tasks(room) > room->seats->capacity.cores);
}

static int fixed_obstacle(const struct room *room, const struct seat *seat)
{
    for (size_t i = 0; i < claims_of(seat); i++) {
        const struct claim *claim = &seat->claims[i];
        if (!claim->is_dry && !claim->is_auto && room_is_over(room, claim, 1))
            return (int)i;
    }
    return NO_CLAIM;
}

int room_obstacle(struct room *room, const struct seat *seat)
{
    const int fixed = fixed_obstacle(room, seat);
    for (size_t i = 0; i < claims_of(seat) && fixed == NO_CLAIM; i++) {
        const struct claim *claim = &seat->claims[i];
        if (!claim->is_dry && claim->is_auto && !machine_has_room(room, seat, claim))
            return (int)i;
    }
    return fixed;
}

bool room_lacks_only_machine(const struct room *room, const struct seat *seat)
{
    return seat->is_auto && fixed_obstacle(room, seat) == NO_CLAIM;
}

static void let_run(struct room *room, struct seat *seat)
{
    for (size_t i = 0; i < claims_of(seat) && is_cgi(seat) && !seat->is_beside; i++) {
        const struct claim *claim = &seat->claims[i];
        seat->is_beside =
            claim->is_auto && !has_free_slot(room, seat, claim) && spare_tasks(room) > 0;
    }
    if (seat->is_beside)
        room->seats->spare_used = room->now;
    room->spare -= room->spare > 0 && seat->is_asleep; /* else it was counted as runnable */
    seat->since = room->now;
    flows_charge(&room->seats->kinds, &seat->flow);
    room_move(room, seat, SEAT_RUNNING);
}

/* There is no spare time while a request that needs none waits for the machine. */
static struct seat *next_to_run(struct room *room)
{
    struct seat *first[2] = {}; /* by `is_spare` */
    bool has_spare_time = true;
    for (size_t i = 0; i < room->size; i++) {
        struct seat *seat = room->taken[i];
        if (seat->state != SEAT_QUEUED)
            continue;
        struct seat **best = &first[seat->is_spare != 0];
        if (room_obstacle(room, seat) != NO_CLAIM)
            has_spare_time &= seat->is_spare || !room_lacks_only_machine(room, seat);
        else if (*best == nullptr || order_runs_before(room, seat, *best))
            *best = seat;
    }
    if (!has_spare_time || first[true] == nullptr)
        return first[false];
    return first[first[false] == nullptr || first[true]->rank < first[false]->rank];
}

void room_hand_out(struct room *room)
{
    for (struct seat *seat; (seat = next_to_run(room)) != nullptr;)
        let_run(room, seat);
}

static size_t last_in_line(const struct room *room, struct seat *const *line, size_t size)
{
    for (int from_zero = 1; from_zero >= 0; from_zero--) {
        for (size_t i = 0; i < size; i++)
            flows_count_length(&room->seats->kinds, &line[i]->flow, from_zero);
    }
    size_t last = 0;
    for (size_t i = 1; i < size; i++)
        last = order_goes_before(room, line[i], line[last]) ? i : last;
    return last;
}

void room_trim_among(struct room *room, seat_test *test, uint64_t context, int64_t most)
{
    if ((int64_t)room->size <= most)
        return;
    struct seat **line = alloc_resize(nullptr, room->size, sizeof(struct seat *));
    size_t size = 0;
    for (size_t i = 0; i < room->size; i++) {
        if (test(room, room->taken[i], context))
            line[size++] = room->taken[i];
    }
    while ((int64_t)size > most && size > 0) {
        const size_t last = last_in_line(room, line, size);
        room_move(room, line[last], SEAT_DROPPED);
        line[last] = line[--size];
    }
    free(line);
}

static bool waits_for(const struct room *, const struct seat *seat, uint64_t pool)
{
    bool claims_it = false;
    for (size_t i = 0; i < claims_of(seat); i++)
        claims_it = claims_it || seat->claims[i].pool == pool;
    return pool != 0 ? seat->state == SEAT_QUEUED && claims_it : is_waiting(seat->state);
}

void room_trim(struct room *room, uint64_t pool, int64_t most)
{
    room_trim_among(room, waits_for, pool, most);
}
