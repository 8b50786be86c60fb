/* A connection to Redis on which nothing waits longer than it is told to. */
#pragma once

#include <hiredis/hiredis.h>

#include "config/config.h"
#include "host/shared_string.h"

struct redis_link {
    struct redis_settings settings;
    struct arena arena;
    redisContext *context; /* nullptr while closed */
    int64_t patience;
    bool was_hung_up_on; /* the last failure was no timeout, so a new connection may do */
    char problem[SHARED_STRING_SIZE];
};

void redis_link_init(struct redis_link *link, const struct redis_settings *settings);
void redis_link_free(struct redis_link *link);
/* Connects, logs in and selects the database. */
bool redis_link_open(struct redis_link *link, int64_t patience);
void redis_link_close(struct redis_link *link);
/* Sets `problem`, and returns false. */
bool redis_link_fail(struct redis_link *link, const char *problem);
void redis_link_set_patience(struct redis_link *link, int64_t patience);

/*
 * Each returns a reply to free. nullptr, for an error reply too, closes the link and sets its
 * problem. The first takes hiredis's formats.
 */
redisReply *redis_link_ask(struct redis_link *link, const char *format, ...);
redisReply *redis_link_send(struct redis_link *link, const struct text *command);

/* Appends one argument of a command that starts with "*COUNT\r\n". */
void redis_argument(struct text *command, const void *bytes, size_t size);
