/* What the driver in decide.c measures: fcgilimit or its peer. Any failure ends the program. */
#pragma once

#include <stdint.h>

#include "script.h"

struct options {
    const char *config;
    struct script script;
    int64_t threads; /* in each process */
    int64_t processes;
    int64_t duration;
    int64_t warm_up;
    int64_t clients; /* 0 for a new one in each request */
    int64_t flood;   /* in percent */
    int64_t sections;
    int64_t keys;
    int64_t history;
    int64_t cancel; /* in percent */
    bool skip_fill;
};

struct caller_request {
    uint32_t client;
    const char *address;
};

struct side {
    /* Once in each process. */
    void (*open)(const struct options *options);
    void (*close)(void);
    /* Once in each thread. */
    void *(*connect)(void);
    void (*disconnect)(void *connection);
    bool (*allows)(void *connection, const struct caller_request *request);
};

extern const struct side side_ours;
extern const struct side side_redis;

/* Gives the client a sliding log with an entry in each of the last `history` milliseconds. */
void ours_write_history(const struct caller_request *request);
