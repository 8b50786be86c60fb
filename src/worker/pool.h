/* The threads that serve connections. Only a request in progress has one. */
#pragma once

#include "worker/listener.h"
#include "worker/responder.h"

struct pool;

/* nullptr, and errno, if not even one thread can be started. */
struct pool *pool_start(const struct listener *listener, struct responder responder, int threads);
/* Closes connections that stay silent halfway, and keeps threads free, within a new limit. */
void pool_tend(struct pool *pool, int threads);
/* Takes no more connections. */
void pool_stop(struct pool *pool);
/* After pool_stop: whether the requests in hand are finished. */
bool pool_is_idle(struct pool *pool);
/* Once it is idle. */
void pool_free(struct pool *pool);
