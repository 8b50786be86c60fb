/* Threads, and waiting for them by a clock that nobody can set. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

/* Starts a thread with a small stack that takes no signals. False if the system refuses. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
/* Gives back the memory of earlier, deeper calls. Only for a thread that thread_start began. */
void thread_shrink_stack(void);
/* Takes `semaphore`; false if `patience` ran out first. */
bool thread_wait(sem_t *semaphore, int64_t patience);
