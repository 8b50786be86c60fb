/* One backend, as many threads use it: their jobs are committed in groups, and failures noted. */
#pragma once

#include "store/backend.h"
#include "store/txn.h"

struct tier {
    enum tier_name name;
    struct backend *backend; /* NULL if it could not even be set up */
    struct host *shared;
    struct cache *cache; /* NULL unless stamps cover all of its writers */
    int64_t timeout;
    atomic_bool has_keeper;
    bool is_hasty; /* plain CGI: it waits little for a store that others have found failing */
    bool is_quiet; /* its failures are not logged */

    atomic_bool down;
    _Atomic int64_t failed_at;
    _Atomic uint32_t doubts; /* failures, after which no copy is trusted */

    atomic_bool is_hot;    /* groups follow each other with no pause */
    int64_t last_group_us; /* when it ended; the leader's */
    atomic_int waking;     /* threads whose job is done, and that have not run since */

    pthread_mutex_t lock; /* for the rest */
    bool has_leader;
    uint64_t groups;
    struct job *first;
    struct job **last;
};

void tier_init(struct tier *tier);
void tier_close(struct tier *tier);
/* False if the store failed, or is known to be failing: the job then had no effect. */
bool tier_run(struct tier *tier, job_function *run, void *context);
/* Tries a write, failing or not, and so notices when it works again. */
bool tier_probe(struct tier *tier);
int64_t tier_patience(const struct tier *tier);
void tier_fail(struct tier *tier, const char *problem);
