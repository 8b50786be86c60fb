/* Locks in memory that processes share. Each outlives the death of its holder. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

void robust_init(pthread_mutex_t *mutex);
/* False if it was not free within `patience`, which may be 0. */
bool robust_lock(pthread_mutex_t *mutex, int64_t patience);

/*
 * A plain mutex starves its waiters, as the process that is running takes it again before a
 * sleeper wakes. Strict turns cost a context switch and a cold cache for every transaction. So a
 * process may go on taking a free lock, but only until the first in line has waited a moment.
 */
struct fair_lock {
    pthread_mutex_t held;
    pthread_mutex_t line; /* its holder is next; the kernel keeps the rest in order */
    atomic_bool claimed;  /* by the next in line */
    _Atomic uint32_t turns;
};

void fair_init(struct fair_lock *lock);
/* False once nobody has had a turn for `patience`. */
bool fair_lock(struct fair_lock *lock, int64_t patience);
void fair_unlock(struct fair_lock *lock);
/* Keeps those who wait from giving up on a holder that has long work to do. */
void fair_show_progress(struct fair_lock *lock);
