/* What a rate is, and the stored form of its use. Nothing in rate/ does I/O or reads a clock. */
#pragma once

#include <stdint.h>

/* The numbers are part of every stored id. */
enum algorithm {
    SLIDING_LOG = 0,
    FIXED_WINDOW = 1,
    SLIDING_COUNTER = 2,
    TOKEN_BUCKET = 3,
    LEAKY_BUCKET = 4,
};

constexpr int64_t RATE_UNLIMITED = -1;
/* The largest integer that a RateLimit header can carry. */
constexpr int64_t RATE_AMOUNT_MAX = 999'999'999'999'999;

struct rate {
    enum algorithm algorithm;
    bool monthly;   /* the window is the calendar month in UTC */
    int64_t amount; /* or RATE_UNLIMITED */
    int64_t window; /* 30 days if monthly */
    int64_t burst;  /* a token bucket's capacity */
    int64_t queue;  /* how much may wait in a leaky bucket */
    int64_t wait;   /* and for how long */
};

struct moment {
    int64_t now;  /* the store's own time, which only elapses */
    int64_t wall; /* the same instant since the epoch; it only aligns windows */
};

enum { RECORD_MAX = 400 };

/* What a store keeps for an algorithm. Empty, or expired, means that nothing is used. */
struct record {
    int64_t expires;
    uint16_t size;
    uint8_t bytes[RECORD_MAX];
};

/* Whether its use is a level that drains, rather than a count that lapses. */
static inline bool rate_drains(const struct rate *rate)
{
    return rate->algorithm == TOKEN_BUCKET || rate->algorithm == LEAKY_BUCKET;
}

/* The length of the window that holds the wall time `wall`. */
int64_t rate_window_at(const struct rate *rate, int64_t wall);
/* The wall time at which the aligned window that holds `wall` ends. */
int64_t rate_window_end(const struct rate *rate, int64_t wall);

/* A record is a row of unsigned LEB128 numbers. */
void record_add(struct record *record, int64_t number);
/* Reads the number at `*offset` and moves past it. Past the end there are only zeros. */
int64_t record_next(const struct record *record, uint16_t *offset);
