/* The requests that wait, or run under `concurrent`. queue/ gives them their meaning. */
#pragma once

#include "host/kind_table.h"
#include "host/lock.h"

enum { SEATS_MAX = 4096, SEAT_CLAIMS_MAX = 16, PROGRAM_SIZES = 64 };

enum seat_state { SEAT_FREE, SEAT_DELAYED, SEAT_QUEUED, SEAT_RUNNING, SEAT_DROPPED };

struct claim {
    uint64_t pool;
    uint64_t limit; /* its host_id, on the one claim that stands for the limit */
    uint32_t slots; /* unless `is_auto` */
    uint16_t queue;
    bool is_auto : 1;
    bool is_half : 1; /* of the slots, rounded up */
    bool is_dry : 1;  /* it is counted, and holds nobody back */
};

struct seat {
    _Atomic uint32_t state;
    _Atomic uint32_t calls; /* what its thread sleeps on */
    uint32_t owner;         /* its process's token */
    uint32_t rank;          /* the lowest goes first */
    uint16_t claim_count;
    bool is_asleep;
    bool is_auto;          /* it has an automatic claim that is no dry run */
    bool is_spare;         /* it runs on spare time, or is to */
    bool may_get_page;     /* the waiting page */
    bool would_wait;       /* if its automatic claim were no dry run */
    bool is_beside;        /* it runs, and needs none of its automatic slots */
    _Atomic int32_t group; /* of its CGI program's processes, once that has started */
    uint64_t pid_namespace;
    uint64_t ticket;
    uint64_t program;    /* the hash of its CGI program, if it has an automatic claim; else 0 */
    uint64_t client;     /* its cookie, or else as `address` */
    uint64_t address;    /* its key, user or address */
    int64_t known_since; /* the age of its cookie, as a time; 0 for all others */
    int64_t cost;        /* in milliseconds, once it has run; else 0 */
    struct flow flow;
    int64_t since; /* it came, or began to run */
    int64_t size;  /* of its CGI program, in bytes; 0 unless it has an automatic claim */
    struct claim claims[SEAT_CLAIMS_MAX];
};

/* What `concurrent = auto` knows of the machine. */
struct capacity {
    int64_t read_at;
    int64_t cores;
    int64_t memory_free;
    int64_t memory_for_us; /* what would be free if none of our programs ran */
    int64_t memory_stall_us;
    int64_t disk_stall_us;
    uint32_t has_cpu_quota;
    uint32_t is_pressed;
    struct program_size {
        uint64_t program;
        int64_t size;
        int64_t since;
    } sizes[PROGRAM_SIZES];
};

struct seats {
    struct lock lock;
    uint32_t used;    /* the seats from here on are free, whatever they say */
    uint32_t lookout; /* the waiter that watches the machine for all */
    uint64_t tickets;
    _Atomic int64_t looked;          /* when the seats of dead processes were last freed */
    _Atomic int64_t visited;         /* when a waiter last set out to do that */
    _Atomic int64_t next_reading;    /* of the machine */
    int64_t spare_used;              /* when a program last started beside the slots */
    _Atomic int64_t contended_until; /* pressure is on, or may be coming. Read with no lock */
    int64_t pressed_until[2];        /* in earnest, and in a dry run */
    int64_t pressed_since;
    struct crowd_history {
        int64_t since; /* it has not dwindled */
        int64_t peaked;
        uint32_t peak;
    } crowds[2];     /* in earnest, and in a dry run */
    int64_t watched; /* when those were last looked at */
    struct capacity capacity;
    struct kind_table kinds;
    struct allowance_table allowances;
    struct seat seats[SEATS_MAX];
};
