/* How much each request on the host keeps on disk. There are no totals: they are counted afresh. */
#pragma once

#include "host/lock.h"

enum { SPOOL_SHARES_MAX = 4096 };

struct spool_share {
    _Atomic uint32_t owner; /* its process's token, or 0 if it is free */
    bool is_answer;
    uint64_t client;
    _Atomic int64_t size; /* the owner may lower it with no lock */
};

struct spool_use {
    struct lock lock;
    uint32_t used; /* the shares from here on are free, whatever they say */
    struct spool_share shares[SPOOL_SHARES_MAX];
};

struct spool_wish {
    uint64_t client;
    bool is_answer;
    int64_t more;      /* bytes */
    int64_t limit;     /* for the host */
    int64_t disk_free; /* bytes */
};

/* The most that a spool of this size takes of one body, or of one answer. */
int64_t spool_request_limit(int64_t limit, bool is_answer);
/* The bytes that the host keeps on disk. It takes no lock. */
int64_t spool_use_total(const struct spool_use *use);
/*
 * False if a limit is in the way. Otherwise it adds to `*share`, which starts as nullptr.
 * With no `share`, it only asks.
 */
bool spool_use_grow(struct spool_use *use, const struct member *self, const struct spool_wish *wish,
                    struct spool_share **share);
