/* Requests that go through the limiter. */
#pragma once

#include "limiter/limiter.h"
#include "support.h"

#define ANN "192.0.2.1"
#define BOB "192.0.2.2"

struct decision *visit_with(const struct limiter *limiter, struct request *request);
struct decision *visit(const struct limiter *limiter, const char *address, const char *target);
/* How many of `count` requests for "/" pass. Any thread may call it. */
int visit_many(const struct limiter *limiter, const char *address, int count);
/* Settles it as if the app had answered with `status`, and reported that cost unless it is -1. */
void visit_answer(struct decision *decision, int status, int64_t reported);
/* Gives its charges back, as when the queue has no room for it. */
void visit_turn_away(struct decision *decision);
/* What the `reset` command does. */
bool visit_reset(const struct limiter *limiter, const char *client);

static inline bool passes(const struct decision *decision)
{
    return decision->answer == ANSWER_PASS;
}

/* Under its first limit. */
static inline int64_t remaining(const struct decision *decision)
{
    return decision->rulings.items[0].own.balance.remaining;
}
