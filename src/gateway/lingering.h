/*
 * The requests of this process that hold a thread and no seat in the queue, for as long as their
 * clients please. They may, until threads run short.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

struct lingerer {
    LIST_ENTRY(lingerer) link;
    bool is_listed;
    int fd;
    uint64_t client;
    int64_t since;
    _Atomic int64_t last_heard; /* from the client */
    atomic_bool is_dismissed;   /* and `fd` is shut for reading, which wakes its thread */
};

/* Neither minds being repeated. */
void lingering_begin(struct lingerer *lingerer, int fd, uint64_t client);
void lingering_end(struct lingerer *lingerer);
/* Dismisses up to `count`: first those of the client that has the most, then the longest silent. */
void lingering_dismiss(int count);
