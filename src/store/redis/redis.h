/* Counters in Redis or Valkey, which several hosts share. One thread at a time uses them. */
#pragma once

#include "config/config.h"
#include "host/host.h"
#include "store/txn.h"

enum commit_result {
    COMMIT_WROTE,
    COMMIT_READ,
    COMMIT_AGAIN, /* nothing was written; run the transaction once more */
    COMMIT_FAILED,
};

/* `*secret_changed` is set if the hosts later come to agree on another secret. */
struct redis *redis_open(const struct redis_settings *settings, const uint8_t secret[SECRET_SIZE],
                         atomic_bool *secret_changed);
void redis_close(struct redis *redis);
/* Before any transaction: replaces `secret` with the hosts' own. False if Redis failed. */
bool redis_adopt_secret(struct redis *redis, int64_t patience, uint8_t secret[SECRET_SIZE]);
/* nullptr if Redis failed. A step that fails later says so when the transaction is committed. */
struct txn *redis_begin(struct redis *redis, int64_t patience);
enum commit_result redis_commit(struct redis *redis);
const char *redis_problem(const struct redis *redis);
