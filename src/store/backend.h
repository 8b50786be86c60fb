/* What SQLite, Redis and memory each provide. One thread at a time is in a transaction. */
#pragma once

#include <stdatomic.h>

#include "config/config.h"
#include "host/host.h"
#include "store/row.h"

enum { BANS_LISTED_MAX = 1000 };

enum commit_result {
    COMMIT_DONE,
    COMMIT_AGAIN, /* nothing was written; run the transaction once more */
    COMMIT_FAILED,
};

struct backend {
    const struct backend_steps *steps;
    _Atomic int64_t clock_offset;     /* the store's time less the boot clock */
    char problem[SHARED_STRING_SIZE]; /* why `begin` or `commit` failed */
};

/* A step that fails says so when the transaction is committed. */
struct backend_steps {
    bool (*begin)(struct backend *backend, int64_t patience, struct moment *at);
    /* Sets `stored`, and if it is, `record`. */
    void (*get)(struct backend *backend, struct row *row);
    void (*put)(struct backend *backend, const struct row *row);
    /* Whether the family has `max_clients` rows. */
    bool (*is_full)(struct backend *backend, uint32_t family);
    void (*each_ban)(struct backend *backend, row_visitor *visit, void *context);
    enum commit_result (*commit)(struct backend *backend);
    void (*close)(struct backend *backend);
};

/* Sets `problem`, and returns false. */
bool backend_fail(struct backend *backend, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
struct moment backend_moment(const struct backend *backend);

/* Goes by `*clock` if that is not NULL. */
struct backend *memory_backend(int64_t max_clients, const struct moment *clock);
