/* What the host has learned of its URLs and visitors. queue/ gives it its meaning. */
#pragma once

#include <stdint.h>

/* How well a client is known. Each has a share of the machine. */
enum standing { STANDING_STRANGER, STANDING_COOKIE, STANDING_KNOWN, STANDING_ENGINE, STANDINGS };

enum {
    KIND_SETS = 512,
    KIND_WAYS = 8,
    KIND_ROOT = KIND_SETS * KIND_WAYS, /* its place comes after the sets */
    KIND_PLACES = KIND_ROOT + 1,
    KIND_DEPTH_MAX = 18,
    LAST_ASKERS = 4096,
    ALLOWANCE_SETS = 1024,
    ALLOWANCE_WAYS = 4,
};

/* Milliseconds of CPU time, which fade. Those of a kind include the narrower kinds'. */
struct flow_account {
    float demand;    /* asked for */
    float usage;     /* had */
    float level;     /* the most that a narrower kind may ask for; 0 until that is known */
    uint32_t length; /* of its queue; counted afresh whenever it is needed */
};

struct kind {
    uint64_t id; /* the hash of its words; 0 for a free place */
    uint64_t parent_id;
    int64_t last_seen;
    int64_t crowded_until; /* more words follow it than can have kinds */
    uint32_t first_asker;
    uint16_t parent;
    uint8_t depth;
    uint8_t is_proven; /* a second address has asked for it */
    uint8_t is_fixed;  /* its last word is one of ours, such as the wildcard */
    uint8_t children;
    uint8_t proven_children;
    float cost;         /* of a request, on average; 0 until one has ended */
    uint32_t kibibytes; /* the most memory that a CGI program took for it; 0 until one has ended */
    struct flow_account flows[STANDINGS];
};

struct kind_table {
    int64_t faded_at;
    uint32_t cores;       /* that were last shared out */
    float tightening;     /* by which the shares within a script that overflows are divided */
    uint32_t overflowing; /* flows, at that time */
    struct kind kinds[KIND_PLACES];
    /* Who last asked with a word that has no kind. */
    struct last_asker {
        uint32_t kind;
        uint32_t asker;
    } last_askers[LAST_ASKERS];
};

/* The places of a request's kind and of the wider ones, from the root down. */
struct kind_path {
    uint16_t places[KIND_DEPTH_MAX];
    uint8_t size;
};

struct flow {
    struct kind_path path;
    uint8_t standing;
    float cost; /* that is expected of the request */
};

struct allowance_table {
    struct allowance_use {
        uint64_t id;
        int64_t paid_until;
    } sets[ALLOWANCE_SETS][ALLOWANCE_WAYS];
};
