#include "util/thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/clock.h"

/* Room for a request's buffers and for SQLite. Only what is touched becomes resident. */
#ifdef __SANITIZE_THREAD__ /* it keeps a megabyte of its own there */
enum { STACK_SIZE = 4096 * 1024 };
#else
enum { STACK_SIZE = 512 * 1024 };
#endif

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigfillset(&all);
    /* Blocked, it would wake the main thread at every script's end. Unblocked, it is dropped. */
    sigdelset(&all, SIGCHLD);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setsigmask_np(&attributes, &all);
    errno = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return errno == 0;
}

void thread_shrink_stack(void)
{
    enum { ROOM_FOR_THE_CALL = 256 };
    char *in_use = (char *)__builtin_frame_address(0) - ROOM_FOR_THE_CALL;
    in_use -= (uintptr_t)in_use % (uintptr_t)getpagesize();
    madvise(in_use - STACK_SIZE / 2, STACK_SIZE / 2, MADV_DONTNEED);
}

bool thread_wait(sem_t *semaphore, int64_t patience)
{
    const struct timespec deadline = clock_deadline(CLOCK_MONOTONIC, patience);
    while (sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline) != 0) {
        if (errno != EINTR)
            return false;
    }
    return true;
}
