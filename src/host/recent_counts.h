/* Counts that last a while and may be forgotten early: refusals in a row, lines already logged. */
#pragma once

#include "host/lock.h"

enum { NOTE_SETS = 2048, NOTE_WAYS = 4 };

struct notes {
    pthread_mutex_t lock; /* for starting a note */
    struct note {
        _Atomic uint64_t id;
        _Atomic int64_t until;
        _Atomic int64_t count;
    } sets[NOTE_SETS][NOTE_WAYS];
};

/* Counts one more and returns the count. At 1 the note starts, and it lasts for `lifetime`. */
int64_t notes_count(struct notes *notes, uint64_t id, int64_t now, int64_t lifetime);
bool notes_have(struct notes *notes, uint64_t id, int64_t now);
void notes_forget(struct notes *notes, uint64_t id);
