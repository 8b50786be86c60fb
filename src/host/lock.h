/*
 * Locks in memory that processes share. Each outlives the death of its holder.
 *
 * The C library's robust mutexes know a holder by its thread id, and two containers use the same
 * ids. So each process draws a token instead, and keeps a lock on that byte of the shared file,
 * which the kernel lets go when the process ends.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct member {
    int fd;         /* of the shared file, or -1 if there are no other members */
    uint32_t token; /* never 0 */
};

/* False sets errno. */
bool member_join(struct member *member, _Atomic uint32_t *tokens_drawn);
bool member_is_alive(const struct member *self, uint32_t token);

/* All zeros is a free lock. */
struct lock {
    _Atomic uint32_t holder; /* its token */
    _Atomic uint32_t turns;
    _Atomic uint32_t sleepers; /* which of them the release must wake */
    _Atomic uint64_t stall;    /* a turn that somebody has had to wait in, and since when */
};

/* False once nobody has had a turn for `patience`, so a stopped holder is waited for only once. */
bool lock_take(struct lock *lock, const struct member *self, int64_t patience);
/* The same for work that any holder does for all: also false once `*done` has reached `goal`. */
bool lock_take_unless(struct lock *lock, const struct member *self, int64_t patience,
                      const _Atomic uint64_t *done, uint64_t goal);
void lock_release(struct lock *lock);
/* Keeps those who wait from giving up on a holder that has long work to do. */
void lock_show_progress(struct lock *lock);

/*
 * Whether rounds of work that one does for all, such as commits, follow each other with no pause.
 * If so, others that are ready to run have work to add, and a round is over sooner than a sleeper
 * could be woken, so waiters yield. At other times they sleep, as the apps would get the core.
 */
struct pace {
    _Atomic int64_t worked_us;
    _Atomic uint64_t is_brisk;
};

void pace_begin_round(struct pace *pace);
/* A pause would be counted from now. */
void pace_note_work(struct pace *pace);
/* For a waiter that has yielded `turns` times. False if it should sleep instead. */
bool pace_yield(const struct pace *pace, int turns);
/* Comes before lock_take_unless, and has its arguments. */
void pace_let_others_join(const struct pace *pace, const struct lock *lock,
                          const _Atomic uint64_t *done, uint64_t goal);

/* Sleeps for up to `duration`, unless `*word` has changed from `seen`. It may wake early. */
void word_wait(_Atomic uint32_t *word, uint32_t seen, int64_t duration);
void word_wake(_Atomic uint32_t *word);
