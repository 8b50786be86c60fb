/*
 * The request's body, on its way from the client to the app. Reading a FastCGI stream can only
 * block, so this has a thread of its own, and an app may answer before it has read its input.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

#include "app/app.h"
#include "gateway/exchange.h"

struct upload {
    struct app_run *run;
    bool has_thread;
    pthread_t thread;
    atomic_bool is_reading; /* from the client */
    atomic_bool must_hurry; /* to read the rest, whether the app wants it yet or not */
    atomic_bool app_is_done;
    sem_t all_read;
    sem_t done;

    /* The thread's own, until it is joined. */
    FILE *spool; /* what it read in a hurry */
    int spool_error;
    bool body_broke;
};

/* Does nothing if the app expects no body. If there is no thread to be had, the run fails. */
void upload_start(struct upload *upload, struct app_run *run);
/* Waits until the client is rid of the body. False if the run has stopped. */
bool upload_hurry(struct upload *upload);
/* Call when the app is done. Fails the run if the app could not be given the body. */
void upload_finish(struct upload *upload, struct exchange *exchange);
