/*
 * Carries the request's body to the app. Reading a FastCGI stream can only block, so this has a
 * thread of its own, and an app may write its answer before it has read its input.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

#include "app/relay.h"

struct upload {
    struct relay *relay;
    int fd; /* does not block */
    /* Sends a piece of the body; with size 0, its end. False if the app takes no more. */
    bool (*send)(struct upload *upload, const char *bytes, size_t size);
    /* Ends the app, which must not take half a body for a whole one. */
    void (*abort)(struct upload *upload);
    pid_t child;

    FILE *spool; /* the rest of the body, if it had to be taken before the app wanted it */
    int spool_error;
    pthread_t thread;
    sem_t done;
    atomic_bool app_is_done;
    atomic_bool body_broke;
};

/* If there is no thread to be had, the relay fails. */
void upload_start(struct upload *upload);
/* Call when the app is done, whether it was started or not. */
void upload_finish(struct upload *upload);
/* For `send`: writes all of it, unless the app closes its end or is done. */
bool upload_write(struct upload *upload, const void *bytes, size_t size);
