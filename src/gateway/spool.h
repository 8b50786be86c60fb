/* Bytes that wait between a client and an app: the newest in memory, and any others in a file. */
#pragma once

#include <stdio.h>

#include "limiter/decision.h"

/* Starts zeroed but for the first three. Add to it by appending to `memory`. */
struct spool {
    const struct limiter *limiter;
    uint64_t client;
    bool is_answer;

    struct text memory;
    size_t memory_read;
    FILE *file;
    struct spool_share *share;
    /* Offsets in the file, in order. Its share is from the first to the last. */
    int64_t freed, read, written, reserved;
};

bool spool_is_empty(const struct spool *spool);
/* Whether this many bytes would fit on disk just now. Here and below, false sets errno. */
bool spool_has_room(const struct spool *spool, int64_t size);
/* Moves what is in memory to the file. If it cannot, nothing is lost. */
bool spool_spill(struct spool *spool);
/* Why it could not, from errno. */
const char *spool_problem(void);
/* Takes the oldest bytes, as read(2) would. `context` is the spool. */
ssize_t spool_read(void *context, char *buffer, size_t size);
/* Empties it. */
void spool_free(struct spool *spool);
