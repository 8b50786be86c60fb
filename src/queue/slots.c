/*
 * Each request that waits, or runs under `concurrent`, has a seat in the host's memory. Whoever
 * changes anything calls the waiters that can now run. Waiters also wake a few times a second, to
 * see whether their client is still there, and in case nobody else is left to look for the dead.
 */
#include "queue/slots.h"

#include <assert.h>
#include <string.h>

#include "queue/allowance.h"
#include "queue/capacity.h"
#include "queue/flows.h"
#include "queue/pressure.h"
#include "util/number.h"

enum {
    SLEEP_MAX = 200,
    BRIEF_PATIENCE = 50,
    /* The lookout must refill the cores before they idle, but only while programs are quick to
       sleep. */
    LOOKOUT_PAUSE_SHORT = 1,
    LOOKOUT_PAUSE_LONG = 10,
    SPARE_RECENT = 25,
    SLEEPERS_AT_ONCE = 64,
    LONG_WAIT = 1000,
    /* A browser's address may change, but it does not ask from many at once. */
    COOKIE_SEATS_ELSEWHERE = 2,
    /* With nothing running, the machine is read only so that `status` has the workers' own view. */
    IDLE_READING_INTERVAL = 10000,
};

struct visit {
    struct host *host;
    const struct seat_wish *wish;
    int64_t patience;
    int64_t arrived;
    int64_t next_search; /* for sleepers, as the lookout */
    struct seating seating;
};

static bool is_due_a_reading(struct seats *seats, bool is_idle)
{
    const int64_t now = clock_boot();
    int64_t due = seats->next_reading;
    const bool is_due = due == 0 || due > now + CAPACITY_INTERVAL ||
                        due <= now - (is_idle ? IDLE_READING_INTERVAL : 0);
    return is_due &&
           atomic_compare_exchange_strong(&seats->next_reading, &due, now + CAPACITY_INTERVAL);
}

/* Files are read with no lock held. */
static bool enter_informed(const struct visit *visit, struct room *room)
{
    bool is_auto = false;
    for (size_t i = 0; i < visit->wish->claim_count; i++)
        is_auto = is_auto || visit->wish->claims[i].is_auto;
    if (!room_enter(room, visit->host, visit->patience))
        return false;
    if (!is_auto || !is_due_a_reading(room->seats, room->running == 0))
        return true;
    const int64_t promised = room->promised;
    room_leave(room);
    const struct machine machine = machine_read("");
    if (!room_enter(room, visit->host, visit->patience))
        return false;
    capacity_update(&room->seats->capacity, &machine, max64(promised, room->promised), room->now);
    return true;
}

static void move_on(struct room *room)
{
    pressure_watch(room);
    room_hand_out(room);
    pressure_shed(room);
}

static bool is_in_use_elsewhere(const struct room *room, const struct seat_wish *wish)
{
    int others = 0;
    for (size_t i = 0; i < room->size; i++)
        others += room->taken[i]->client == wish->cookie && room->taken[i]->address != wish->client;
    return others >= COOKIE_SEATS_ELSEWHERE;
}

/* Past its allowance, a cookie counts for nothing. */
static void join_flow(struct room *room, struct seat *seat, const struct seat_wish *wish)
{
    struct seats *seats = room->seats;
    struct flow *flow = &seat->flow;
    pressure_watch(room); /* so that only what came before this request fades */
    flow->path = kinds_find(&seats->kinds, &wish->words, (uint32_t)wish->client, room->now);
    flow->cost = flows_expect(&seats->kinds, &flow->path);
    flow->standing = wish->cookie != 0 ? STANDING_STRANGER : (uint8_t)wish->standing;
    if (wish->cookie != 0 && !is_in_use_elsewhere(room, wish) &&
        allowance_take(&seats->allowances, hash_pair(wish->cookie, wish->standing), wish->client,
                       (int64_t)flow->cost, room->now)) {
        flow->standing = (uint8_t)wish->standing;
        seat->client = wish->cookie;
        seat->known_since = wish->cookie_since;
    }
    flows_ask(&seats->kinds, flow);
    pressure_classify(room, seat);
    room_expect_size(room, seat);
}

static struct seat *take_seat(const struct visit *visit, struct room *room)
{
    const struct seat_wish *wish = visit->wish;
    assert(wish->claim_count <= SEAT_CLAIMS_MAX);
    struct seat seat = {
        .state = wish->delay > 0 ? SEAT_DELAYED : SEAT_QUEUED,
        .owner = host_member(visit->host)->token,
        .rank = wish->rank,
        .claim_count = (uint16_t)wish->claim_count,
        .pid_namespace = wish->program != 0 ? machine_pid_namespace() : 0,
        .client = wish->client,
        .address = wish->client,
        .may_get_page = wish->may_get_page,
        .program = wish->program,
    };
    memcpy(seat.claims, wish->claims, wish->claim_count * sizeof *wish->claims);
    for (size_t i = 0; i < wish->claim_count; i++)
        seat.is_auto = seat.is_auto || (wish->claims[i].is_auto && !wish->claims[i].is_dry);
    if (wish->claim_count > 0)
        join_flow(room, &seat, wish);
    return room_add(room, &seat);
}

/* Runs it if it can run. Otherwise it, or someone behind it, may have to go. */
static void join_queue(struct room *room, struct seat *seat)
{
    move_on(room);
    for (size_t i = 0; i < claims_of(seat) && seat->state == SEAT_QUEUED; i++)
        room_trim(room, seat->claims[i].pool, seat->claims[i].queue);
}

/* Moves a waiting seat on by the clock, and returns when it next must. */
static int64_t keep_time(const struct visit *visit, struct room *room)
{
    const struct seat_wish *wish = visit->wish;
    struct seat *seat = visit->seating.seat;
    const int64_t delay_end = visit->arrived + wish->delay;
    if (seat->state == SEAT_DELAYED && room->now >= delay_end) {
        room_move(room, seat, SEAT_QUEUED);
        join_queue(room, seat);
    }
    if (seat->state == SEAT_QUEUED && room->now >= delay_end + wish->wait)
        room_move(room, seat, SEAT_DROPPED);
    if (is_waiting(seat->state))
        room_trim(room, 0,
                  room->oldest_wait > LONG_WAIT ? wish->max_waiting_long : wish->max_waiting);
    if (seat->state == SEAT_DELAYED)
        return delay_end;
    const int64_t page_time = seat->since + PAGE_PATIENCE;
    const bool awaits_page = seat->is_auto && wish->may_get_page && room->now < page_time;
    return min64(delay_end + wish->wait, awaits_page ? page_time : INT64_MAX);
}

/* Under `auto`, waiting is no news: what counts is whether its flow would overflow. */
static bool dry_claim_objects(const struct room *room, struct seat *seat, const struct claim *claim)
{
    if (!claim->is_auto)
        return room_is_over(room, claim, 0);
    const bool would_wait = !seat->is_beside && room_is_over(room, claim, 0);
    seat->would_wait = seat->would_wait || would_wait;
    return would_wait && pressure_overflows(room, seat, true);
}

static void explain_drop(struct room *room, struct seating *seating)
{
    const struct seat *seat = seating->seat;
    seating->obstacle = room_obstacle(room, seat);
    seating->overflows = seat->is_spare && room_lacks_only_machine(room, seat);
    if (!room_lacks_only_machine(room, seat))
        return;
    for (size_t i = 0; i < claims_of(seat) && seating->obstacle == NO_CLAIM; i++) {
        if (seat->claims[i].is_auto && !seat->claims[i].is_dry) /* a slot has come too late */
            seating->obstacle = (int)i;
    }
    pressure_note_loss(room);
    seating->overflow_time = pressure_time_left(room, false);
}

/* Fills in `seating` and returns true, once the seat runs or has been dropped. */
static bool is_decided(struct room *room, struct seating *seating)
{
    struct seat *seat = seating->seat;
    seating->waited = seating->waited || seat->state == SEAT_QUEUED;
    seat->is_asleep = is_waiting(seat->state);
    if (seat->is_asleep)
        return false;
    seating->end = seat->state == SEAT_RUNNING ? SEATING_RUNS : SEATING_NO_ROOM;
    for (size_t i = 0; i < claims_of(seat); i++)
        seating->is_over[i] =
            seat->claims[i].is_dry && dry_claim_objects(room, seat, &seat->claims[i]);
    if (seating->end == SEATING_NO_ROOM)
        explain_drop(room, seating);
    seating->auto_slots = capacity_slots(&room->seats->capacity);
    return true;
}

struct sleeper {
    struct seat *seat;
    uint64_t ticket;
    pid_t group;
    int64_t since;
};

static size_t list_slot_holders(const struct room *room, const struct seat *own,
                                struct sleeper holders[SLEEPERS_AT_ONCE])
{
    size_t count = 0;
    for (size_t i = 0; i < room->size && count < SLEEPERS_AT_ONCE; i++) {
        struct seat *seat = room->taken[i];
        if (seat->state == SEAT_RUNNING && !seat->is_beside && seat->group > 0 &&
            seat->pid_namespace == own->pid_namespace)
            holders[count++] = (struct sleeper){seat, seat->ticket, seat->group, seat->since};
    }
    return count;
}

/* With no idle core to start beside them, sleepers could hold every slot. So they are looked for.
 */
static void excuse_sleepers(const struct visit *visit)
{
    struct sleeper holders[SLEEPERS_AT_ONCE];
    struct room room;
    if (!room_enter(&room, visit->host, BRIEF_PATIENCE))
        return;
    const size_t count = list_slot_holders(&room, visit->seating.seat, holders);
    room_leave(&room);
    size_t sleepers = 0;
    for (size_t i = 0; i < count; i++) {
        if (machine_group_sleeps(holders[i].group))
            holders[sleepers++] = holders[i];
    }
    const int64_t runnable = machine_runnable();
    if (sleepers == 0 || !room_enter(&room, visit->host, BRIEF_PATIENCE))
        return;
    for (const struct sleeper *sleeper = holders; sleeper < holders + sleepers; sleeper++) {
        if (sleeper->seat->ticket == sleeper->ticket &&
            capacity_excuses(&room.seats->capacity, runnable, room.now - sleeper->since))
            room_step_aside(&room, sleeper->seat);
    }
    move_on(&room);
    room_leave(&room);
}

/* What a waiter has to do before it next takes the lock. */
struct rest {
    uint32_t calls;
    int64_t until;
    bool searches;
};

static struct rest plan_rest(struct visit *visit, const struct room *room, int64_t until)
{
    const struct seats *seats = room->seats;
    const struct seat *seat = visit->seating.seat;
    struct rest rest = {seat->calls, until, false};
    if (seats->lookout >= SEATS_MAX || seat != &seats->seats[seats->lookout])
        return rest;
    const bool is_filling = room->now - SPARE_RECENT < seats->spare_used;
    const bool is_new = room->now - SPARE_RECENT < visit->arrived;
    rest.until =
        min64(until, room->now + (is_filling || is_new ? LOOKOUT_PAUSE_SHORT : LOOKOUT_PAUSE_LONG));
    rest.searches = !is_filling && room->now >= visit->next_search;
    if (rest.searches)
        visit->next_search = room->now + SPARE_RECENT;
    return rest;
}

/* False if the client has left. */
static bool take_rest(const struct visit *visit, struct rest rest)
{
    const struct client_watch *watch = &visit->wish->watch;
    struct seat *seat = visit->seating.seat;
    if (rest.searches)
        excuse_sleepers(visit);
    do {
        word_wait(&seat->calls, rest.calls, min64(max64(rest.until - clock_boot(), 1), SLEEP_MAX));
        if (seat->calls == rest.calls && watch->has_left != nullptr &&
            watch->has_left(watch->context))
            return false;
    } while (seat->calls == rest.calls && clock_boot() < rest.until &&
             !room_needs_a_visit(host_seats(visit->host)));
    return true;
}

static void wait_for_turn(struct visit *visit)
{
    struct seating *seating = &visit->seating;
    for (struct room room; enter_informed(visit, &room);) {
        if (seating->seat != nullptr) {
            move_on(&room);
        } else if ((seating->seat = take_seat(visit, &room)) != nullptr) {
            join_queue(&room, seating->seat);
        } else {
            seating->end = SEATING_NO_ROOM;
            room_leave(&room);
            return;
        }
        const struct rest rest = plan_rest(visit, &room, keep_time(visit, &room));
        const bool decided = is_decided(&room, seating);
        room_leave(&room);
        if (decided)
            return;
        if (!take_rest(visit, rest)) {
            seating->end = SEATING_ABANDONED;
            return;
        }
    }
}

struct seating slots_enter(struct host *host, const struct seat_wish *wish, int64_t patience)
{
    struct visit visit = {host,         wish, patience,
                          clock_boot(), 0,    {.end = SEATING_NO_LOCK, .obstacle = NO_CLAIM}};
    wait_for_turn(&visit);
    struct seating *seating = &visit.seating;
    if (seating->end == SEATING_ABANDONED) /* it may have been the lookout, or just got a slot */
        slots_leave(host, seating->seat, 0);
    else if (seating->end != SEATING_RUNS && seating->seat != nullptr)
        seating->seat->state = SEAT_FREE;
    if (seating->end != SEATING_RUNS)
        seating->seat = nullptr;
    return *seating;
}

void slots_note_group(struct seat *seat, pid_t group)
{
    if (seat->is_spare && group > 0)
        machine_demote_group(group);
    seat->group = group;
}

void slots_note_cost(struct seat *seat, int64_t cost)
{
    seat->cost = max64(cost, 1);
}

void slots_step_aside(struct host *host, struct seat *seat)
{
    struct room room;
    if (!room_enter(&room, host, BRIEF_PATIENCE))
        return;
    room_step_aside(&room, seat);
    move_on(&room);
    room_leave(&room);
}

static void learn_size(struct room *room, uint64_t program, const struct flow *flow, int64_t size)
{
    capacity_learn_size(&room->seats->capacity, program, size, room->now);
    kinds_learn_size(&room->seats->kinds, &flow->path, max64(size, SIZE_LEAST));
    for (size_t i = 0; i < room->size; i++) {
        if (room->taken[i]->program == program && is_waiting(room->taken[i]->state))
            room_expect_size(room, room->taken[i]);
    }
}

void slots_leave(struct host *host, struct seat *seat, int64_t size)
{
    const uint64_t program = seat->program;
    const struct flow flow = seat->flow;
    const int64_t cost = seat->cost;
    seat->state = SEAT_FREE;
    struct room room;
    if (!room_enter(&room, host, BRIEF_PATIENCE))
        return;
    if (cost > 0)
        flows_settle(&room.seats->kinds, &flow, cost);
    if (program != 0 && size > 0)
        learn_size(&room, program, &flow, size);
    move_on(&room);
    room_leave(&room);
}

/* The largest that waits for the machine, or else the largest that runs. nullptr if it is idle. */
static const struct seat *most_telling_seat(const struct room *room)
{
    const struct seat *telling = nullptr;
    for (size_t i = 0; i < room->size; i++) {
        const struct seat *seat = room->taken[i];
        const int by_waiting =
            telling != nullptr ? is_waiting(seat->state) - is_waiting(telling->state) : 1;
        if (seat->is_auto && (by_waiting > 0 || (by_waiting == 0 && seat->size > telling->size)))
            telling = seat;
    }
    return telling;
}

static void add_capacity(const struct room *room, int64_t beside, struct crowd *crowd)
{
    struct capacity capacity = room->seats->capacity;
    if (capacity.read_at == 0) {
        const struct machine machine = machine_read("");
        capacity_update(&capacity, &machine, 0, room->now);
    }
    crowd->cores = capacity.cores;
    crowd->capacity = capacity_slots(&capacity) + beside;
    const struct seat *telling = most_telling_seat(room);
    crowd->program_size = telling != nullptr ? telling->size : 0;
    crowd->bound = capacity.has_cpu_quota ? BOUND_BY_QUOTA : BOUND_BY_CORES;
    if (capacity.is_pressed && crowd->running > 0)
        crowd->bound = BOUND_BY_PRESSURE;
    if (crowd->program_size <= 0) {
        crowd->bound = telling != nullptr ? BOUND_BY_POOL : crowd->bound;
        return;
    }
    const int64_t left = max64(capacity_memory_left(&capacity, room->promised), 0);
    const int64_t fitting = max64(crowd->running + left / crowd->program_size, 1);
    if (fitting <= crowd->capacity) {
        crowd->capacity = fitting;
        crowd->bound = BOUND_BY_MEMORY;
    }
}

struct crowd slots_crowd(struct host *host, uint64_t limit)
{
    struct crowd crowd = {.pressed_for = -1};
    struct room room;
    if (!room_enter(&room, host, BRIEF_PATIENCE))
        return crowd;
    int64_t beside = 0;
    for (size_t i = 0; i < room.size; i++) {
        const struct seat *seat = room.taken[i];
        bool counts = limit == 0;
        for (size_t claim = 0; claim < claims_of(seat); claim++)
            counts = counts || seat->claims[claim].limit == limit;
        crowd.running += counts && seat->state == SEAT_RUNNING;
        beside += counts && seat->state == SEAT_RUNNING && seat->is_beside;
        crowd.waiting += counts && is_waiting(seat->state);
    }
    add_capacity(&room, beside, &crowd);
    if (pressure_time_left(&room, false) > 0 || pressure_time_left(&room, true) > 0) {
        crowd.pressed_for = room.now - min64(max64(room.seats->pressed_since, 0), room.now);
        crowd.overflowing_flows = room.seats->kinds.overflowing;
    }
    room_leave(&room);
    return crowd;
}
