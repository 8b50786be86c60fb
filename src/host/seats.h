/* The requests that wait, or run under `concurrent`. queue/slots.c gives them their meaning. */
#pragma once

#include "host/lock.h"

enum { SEATS_MAX = 2048, SEAT_CLAIMS_MAX = 16 };

enum seat_state { SEAT_FREE, SEAT_DELAYED, SEAT_QUEUED, SEAT_RUNNING, SEAT_DROPPED };

struct seat {
    _Atomic uint32_t state;
    uint32_t owner; /* its process's token */
    uint32_t rank;  /* the lowest goes first */
    uint16_t claim_count;
    bool is_asleep;
    uint64_t ticket;
    uint64_t client;
    struct claim {
        uint64_t pool;
        uint64_t limit; /* its host_id, on the one claim that stands for the limit */
        uint32_t slots;
        uint32_t queue;
    } claims[SEAT_CLAIMS_MAX];
};

struct seats {
    struct lock lock;
    uint32_t used; /* the seats from here on are free, whatever they say */
    uint64_t tickets;
    _Atomic int64_t looked; /* when the seats of dead processes were last freed */
    struct seat seats[SEATS_MAX];
};
