/* Redis, as many threads use it: their jobs share round trips, and a failure is met only once. */
#pragma once

#include "config/config.h"
#include "store/tier.h"
#include "store/txn.h"

/*
 * Replaces `secret` with the one that the hosts have agreed on, and sets `*secret_changed` if they
 * later agree on another. If `is_hasty`, it waits little for a Redis that others have found
 * failing.
 */
struct redis_group *redis_group_open(const struct tier *tier, const struct redis_settings *settings,
                                     bool is_hasty, uint8_t secret[SECRET_SIZE],
                                     atomic_bool *secret_changed);
void redis_group_close(struct redis_group *group);
/* False if Redis failed, or is known to be failing. */
bool redis_group_run(struct redis_group *group, job_function *job, void *context);
bool redis_group_is_failing(const struct redis_group *group);
/* Tries a write, and so notices that it fails, or that it works again. */
void redis_group_probe(struct redis_group *group);
