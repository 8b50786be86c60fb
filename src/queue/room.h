/* The seats, as whoever holds their lock sees them: who may run next, and who must go. */
#pragma once

#include "host/host.h"

enum { NO_CLAIM = -1, CROWD_SIZE = 8 };

/* How many seats a pool or a client has. Both go by a hash, so they share one table. */
struct seat_count {
    uint64_t id;
    uint32_t running;
    uint32_t waiting;
};

struct room {
    struct seats *seats;
    int64_t now;
    struct seat **taken;
    size_t size;
    struct seat_count *counts;
    size_t count_room;
    int64_t queued_clients;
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
/* Sets the memory that a seat which does not yet run will need, by all that is known now. */
void room_expect_size(const struct room *room, struct seat *seat);
/* Moves a waiting seat on. */
void room_move(struct room *room, struct seat *seat, enum seat_state to);
/* Lets a running seat's automatic slots go. */
void room_step_aside(struct room *room, struct seat *seat);
/* Moves a running CGI program to spare time. */
void room_demote(struct room *room, struct seat *seat);
/* Calls all the waiters that can now run, in their order. */
void room_hand_out(struct room *room);
/* Drops the last in line while more than `most` wait: for a pool, or with 0, for anything. */
void room_trim(struct room *room, uint64_t pool, int64_t most);

typedef bool seat_test(const struct room *room, const struct seat *seat, uint64_t context);

/* The same, among those that pass a test. */
void room_trim_among(struct room *room, seat_test *test, uint64_t context, int64_t most);

struct seat_count *room_count(const struct room *room, uint64_t id);
/* Whether the claim's pool has more users than slots, once `extra` are added. */
bool room_is_over(const struct room *room, const struct claim *claim, uint32_t extra);
/* The claim that keeps a seat from running, or NO_CLAIM. */
int room_obstacle(struct room *room, const struct seat *seat);
/* Whether it has an automatic claim, and no other claim keeps it from running. */
bool room_lacks_only_machine(const struct room *room, const struct seat *seat);

static inline bool is_waiting(enum seat_state state)
{
    return state == SEAT_DELAYED || state == SEAT_QUEUED;
}

static inline size_t claims_of(const struct seat *seat)
{
    return seat->claim_count < SEAT_CLAIMS_MAX ? seat->claim_count : SEAT_CLAIMS_MAX;
}
