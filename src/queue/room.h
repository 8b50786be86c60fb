/* The seats, as whoever holds their lock sees them: who may run next, and who must go. */
#pragma once

#include "host/host.h"

enum { NO_CLAIM = -1 };

struct room {
    struct seats *seats;
    int64_t now;
    struct seat **taken;
    size_t size;
    struct seat_count *counts;
    size_t count_room;
    int64_t running;
    int64_t promised;    /* the bytes that the running programs are expected to need */
    int64_t oldest_wait; /* of those that wait */
    int64_t spare;       /* -1 until it is needed */
};

bool room_enter(struct room *room, struct host *host, int64_t patience);
void room_leave(struct room *room);
/* True for one waiter, if nobody has looked for the seats of dead processes lately. No lock. */
bool room_needs_a_visit(struct seats *seats);

/* Gives `seat` a place, and returns that. nullptr if there is none. */
struct seat *room_add(struct room *room, const struct seat *seat);
/* Moves a waiting seat on. */
void room_move(struct room *room, struct seat *seat, enum seat_state to);
/* Lets a running seat's automatic slots go. */
void room_step_aside(struct room *room, struct seat *seat);
/* Calls all the waiters that can now run, in their order. */
void room_hand_out(struct room *room);
/* Drops the last in line while more than `most` wait: for a pool, or with 0, for anything. */
void room_trim(struct room *room, uint64_t pool, int64_t most);

/* Whether the claim's pool has more users than slots, once `extra` are added. */
bool room_is_over(const struct room *room, const struct claim *claim, uint32_t extra);
/* The claim that keeps a seat from running, or NO_CLAIM. */
int room_obstacle(struct room *room, const struct seat *seat);

static inline bool is_waiting(enum seat_state state)
{
    return state == SEAT_DELAYED || state == SEAT_QUEUED;
}

static inline size_t claims_of(const struct seat *seat)
{
    return seat->claim_count < SEAT_CLAIMS_MAX ? seat->claim_count : SEAT_CLAIMS_MAX;
}
