/* The peer: a rate limit that is a Lua script in Redis. Any failure ends the program. */
#pragma once

#include <hiredis/hiredis.h>

/* As it is written on a command line. */
struct script {
    const char *socket;
    const char *sha;
    const char *amount;
    const char *window; /* in milliseconds */
};

struct script_verdict {
    bool allowed;
    long long remaining;
    long long retry; /* in milliseconds */
};

redisContext *script_connect(const struct script *script);
struct script_verdict script_ask(const struct script *script, redisContext *redis, const char *key);
