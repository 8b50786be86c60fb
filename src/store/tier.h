/* One place to count in, as a process sees it: how long to wait for it, and whether it works. */
#pragma once

#include "host/host.h"

struct tier {
    enum tier_name name;
    struct host *host;
    int64_t timeout;
    bool has_keeper; /* a thread that tries it while it fails, so that no request has to */
    bool is_quiet;   /* its failures are not logged */
};

/* For any process of the host. */
bool tier_is_failing(const struct tier *tier);
[[gnu::format(printf, 2, 3)]]
void tier_fail(const struct tier *tier, const char *format, ...);
/* Only a write shows that it works: a full disk can still be read. */
void tier_succeed(const struct tier *tier);
/* Counts a job that it failed, and says why once a minute. nullptr stands for the host's problem.
 */
void tier_count_error(const struct tier *tier, const char *problem);
/* If the table's lock cannot be had, the tier is failing. */
bool tier_lock_table(const struct tier *tier);
