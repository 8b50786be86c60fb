/* Who may run now, and who waits: one fair queue for all the processes of a host. */
#pragma once

#include <sys/types.h>

#include "queue/room.h"
#include "queue/words.h"

/* Tells whether the client has gone. `has_left` may be nullptr. */
struct client_watch {
    bool (*has_left)(void *context);
    void *context;
};

struct seat_wish {
    uint32_t rank;
    uint64_t client;      /* its key, user or address */
    uint64_t cookie;      /* if that is all that its standing rests on; else 0 */
    int64_t cookie_since; /* by the wall clock */
    enum standing standing;
    struct words words;
    bool may_get_page;
    uint64_t program; /* the hash of a CGI program that has an automatic claim, or else 0 */
    int64_t delay;    /* before it may ask for its slots */
    int64_t wait;     /* for them, at most */
    int64_t max_waiting;
    int64_t max_waiting_long; /* once the queue has stopped moving quickly */
    struct client_watch watch;
    size_t claim_count;
    struct claim claims[SEAT_CLAIMS_MAX];
};

enum seating_end { SEATING_RUNS, SEATING_NO_ROOM, SEATING_ABANDONED, SEATING_NO_LOCK };

struct seating {
    enum seating_end end;
    struct seat *seat;             /* if it runs */
    bool waited;                   /* for a slot */
    bool overflows;                /* with no room: it is because of its flow */
    int64_t overflow_time;         /* for which that will stay so */
    int obstacle;                  /* with no room, the claim that had none, or NO_CLAIM */
    int64_t auto_slots;            /* that an automatic pool has */
    bool is_over[SEAT_CLAIMS_MAX]; /* if it runs, the dry claims that would have held it back */
};

/* Blocks until the request has all of its slots, or cannot have them. */
struct seating slots_enter(struct host *host, const struct seat_wish *wish, int64_t patience);
/* Names the seat's CGI program, so that its automatic slots can go to others while it sleeps. */
void slots_note_group(struct seat *seat, pid_t group);
/* What its app took, in milliseconds: CPU time, or for a FastCGI app, all of its time. */
void slots_note_cost(struct seat *seat, int64_t cost);
/* Frees its automatic slots, for a request that a FastCGI app has taken into its own pool. */
void slots_step_aside(struct host *host, struct seat *seat);
/* `size` is the most memory that the seat's program took, or 0 if that is not known. */
void slots_leave(struct host *host, struct seat *seat, int64_t size);

enum bound { BOUND_BY_CORES, BOUND_BY_QUOTA, BOUND_BY_PRESSURE, BOUND_BY_MEMORY, BOUND_BY_POOL };

struct crowd {
    int64_t running;
    int64_t waiting;
    /* What `concurrent = auto` comes to just now, and why it is no more. */
    int64_t capacity;
    enum bound bound;
    int64_t cores;
    int64_t program_size;
    int64_t pressed_for; /* -1 with no pressure, in earnest or in a dry run */
    int64_t overflowing_flows;
};

/* Under the limit with this host_id, or with 0, under any. */
struct crowd slots_crowd(struct host *host, uint64_t limit);
