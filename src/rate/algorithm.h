/* What each algorithm tells the meter. Judging is the same for all of them, in meter.c. */
#pragma once

#include "rate/meter.h"

struct algorithm_steps {
    /* Reads a record, which may be empty, and moves it on to the meter's moment. */
    void (*open)(struct meter *meter, const struct record *record);
    int64_t (*used)(const struct meter *meter);
    /* How long until no more than `level` is used. More than that is used now. */
    int64_t (*time_until)(const struct meter *meter, int64_t level);
    int64_t (*charge)(struct meter *meter, int64_t cost);
    void (*give_back)(struct meter *meter, int64_t receipt, int64_t cost);
    void (*detach)(struct meter *meter); /* may be nullptr */
    void (*save)(const struct meter *meter, struct record *record);
};

extern const struct algorithm_steps log_steps;
extern const struct algorithm_steps window_steps; /* fixed window and sliding counter */
extern const struct algorithm_steps bucket_steps; /* token bucket and leaky bucket */

/* How many requests of cost 1 an empty leaky bucket takes at once. */
int64_t leaky_capacity(const struct rate *rate);
/* How long until all that is in a leaky bucket has drained. */
int64_t leaky_delay(const struct meter *meter);

/* Stored as their count, then each one's time since the last (or `start`) and its cost. */
void entries_read(struct entries *entries, int64_t start, const struct record *record,
                  uint16_t offset);
void entries_write(const struct entries *entries, int64_t start, struct record *record);
/* Adds to the last entry if that is as late as `time`. Returns the time that it is entered at. */
int64_t entries_add(struct entries *entries, int64_t time, int64_t cost);
void entries_remove(struct entries *entries, int first, int count);
