/* Counters in Redis or Valkey, which several hosts share. */
#pragma once

#include "registry/registry.h"
#include "store/backend.h"

/* `*secret_changed` is set if the hosts later come to agree on another secret. */
struct backend *redis_backend(const struct redis_settings *settings,
                              const uint8_t secret[SECRET_SIZE], atomic_bool *secret_changed);
/* Before any transaction: replaces `secret` with the hosts' own. False if Redis failed. */
bool redis_adopt_secret(struct backend *backend, int64_t patience, uint8_t secret[SECRET_SIZE]);
