#include "host/lock.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"

/* How long a waiter sleeps before it asks whether the holder is still alive. */
enum { LOOK_INTERVAL = 10 };

enum { WAKE_ONE = 1, WAKE_ALL = 2 };

enum { BRISK_PAUSE_US = 30, TURNS_BEFORE_SLEEP = 16 };

static struct flock byte_of(uint32_t token)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = token, .l_len = 1};
}

bool member_join(struct member *member, _Atomic uint32_t *tokens_drawn)
{
    member->token = (*tokens_drawn)++ % INT32_MAX + 1;
    struct flock byte = byte_of(member->token);
    return member->fd < 0 || fcntl(member->fd, F_OFD_SETLK, &byte) == 0;
}

bool member_is_alive(const struct member *self, uint32_t token)
{
    struct flock byte = byte_of(token & INT32_MAX);
    return token == self->token || fcntl(self->fd, F_OFD_GETLK, &byte) != 0 ||
           byte.l_type != F_UNLCK;
}

void word_wait(_Atomic uint32_t *word, uint32_t seen, int64_t duration)
{
    /* The call takes two longs, whatever size time_t has. */
    const long timeout[] = {(long)(duration / SECOND), (long)(duration % SECOND * 1000000)};
    syscall(SYS_futex, word, FUTEX_WAIT, seen, timeout);
}

void word_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

static int64_t length_of_stall(struct lock *lock, uint32_t turns)
{
    const uint32_t now = (uint32_t)clock_boot();
    const uint64_t turn = ~turns; /* so that zeros are no stall */
    uint64_t stall = lock->stall;
    if (stall >> 32 != turn)
        lock->stall = stall = turn << 32 | now;
    return (int32_t)(now - (uint32_t)stall);
}

bool lock_take_unless(struct lock *lock, const struct member *self, int64_t patience,
                      const _Atomic uint64_t *done, uint64_t goal)
{
    for (bool has_slept = false;; has_slept = true) {
        const uint32_t turns = lock->turns;
        if (done != nullptr && *done >= goal)
            return false;
        const uint32_t holder = lock->holder;
        const int64_t stall = holder != 0 ? llabs(length_of_stall(lock, turns)) : 0;
        if (holder == 0 || (stall >= LOOK_INTERVAL && !member_is_alive(self, holder))) {
            if (!atomic_compare_exchange_strong(&lock->holder, &(uint32_t){holder}, self->token))
                continue;
            if (holder != 0)
                lock_show_progress(lock);
            if (has_slept) /* others may sleep on, and the last release woke only one */
                lock->sleepers |= WAKE_ONE;
            return true;
        }
        if (stall >= patience && lock->turns == turns)
            return false;
        lock->sleepers |= done != nullptr ? WAKE_ALL : WAKE_ONE;
        word_wait(&lock->turns, turns, LOOK_INTERVAL);
    }
}

bool lock_take(struct lock *lock, const struct member *self, int64_t patience)
{
    return lock_take_unless(lock, self, patience, nullptr, 0);
}

void lock_release(struct lock *lock)
{
    lock->holder = 0;
    lock->turns++;
    const uint32_t sleepers = lock->sleepers != 0 ? atomic_exchange(&lock->sleepers, 0) : 0;
    if (sleepers != 0)
        syscall(SYS_futex, &lock->turns, FUTEX_WAKE, sleepers & WAKE_ALL ? INT_MAX : 1);
}

void lock_show_progress(struct lock *lock)
{
    atomic_fetch_add_explicit(&lock->turns, 1, memory_order_relaxed);
}

void pace_begin_round(struct pace *pace)
{
    pace->is_brisk = pace->worked_us > clock_boot_us() - BRISK_PAUSE_US;
}

void pace_note_work(struct pace *pace)
{
    pace->worked_us = clock_boot_us();
}

bool pace_yield(const struct pace *pace, int turns)
{
    return pace->is_brisk && turns < TURNS_BEFORE_SLEEP && sched_yield() == 0;
}

void pace_let_others_join(const struct pace *pace, const struct lock *lock,
                          const _Atomic uint64_t *done, uint64_t goal)
{
    int turns = 0;
    while (*done < goal && (turns == 0 || lock->holder != 0) && pace_yield(pace, turns))
        turns++;
}
