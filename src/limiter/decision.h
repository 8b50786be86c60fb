/* What came of a request's charges, and how that is told: in headers, `explain` and `replay`. */
#pragma once

#include "limiter/charges.h"
#include "rate/meter.h"

enum refusal { NOT_REFUSED, REFUSED_RATE, REFUSED_BAN, REFUSED_BUSY, REFUSED_STORE };

extern const char *const refusal_names[];

/* What one bucket showed. */
struct reading {
    const struct bucket_quota *quota; /* nullptr for the ceiling of a limit that has none */
    int64_t cost;
    bool is_metered; /* not if it has no rate, or the store failed and on_error has spoken */
    bool overflowed;
    enum refusal refusal;
    struct verdict verdict;
    struct balance balance;
    uint64_t bucket; /* the id of the row that it was judged by */
    int64_t receipt;
};

/* What one limit made of its charge. Its two buckets are both paid, or neither is. */
struct ruling {
    const struct limit *limit;
    bool paid;
    struct reading own;
    struct reading ceiling;
};

enum answer { ANSWER_PASS, ANSWER_REFUSE, ANSWER_BANNED };

struct decision {
    const struct limiter *limiter;
    struct arena *arena;
    struct client client;
    const char *path;
    LIST_OF(const struct ruling) rulings;

    enum answer answer;
    const struct reading *refuser; /* for ANSWER_REFUSE: the one with the longest wait */
    bool overflows;                /* for REFUSED_BUSY: its flow asks for more than its share */
    struct manual_ban ban;         /* for ANSWER_BANNED */
    int64_t retry;                 /* or RETRY_NEVER */
    int64_t delay;
    struct moment at;
    int64_t tick;        /* store_tick at that moment */
    enum tier_name tier; /* that judged it, or was the last to be tried */
};

/* Gives a copy of a decision rulings of its own, and returns them to be changed. */
struct ruling *decision_revise(struct decision *copy);
/* Sets the answer from the rulings. */
void decision_conclude(struct decision *decision);
/* The reading that refused, else the shown one nearest to exhaustion, else nullptr. */
const struct reading *decision_tightest(const struct decision *decision);
/* Whole seconds, rounded up; -1 if no retry would pass. */
int64_t decision_retry_seconds(const struct decision *decision);

/* The reading that speaks for a limit: its own, unless its ceiling refuses, and for longer. */
static inline const struct reading *ruling_reading(const struct ruling *ruling)
{
    const struct reading *own = &ruling->own;
    const struct reading *ceiling = &ruling->ceiling;
    const bool is_longer =
        own->refusal == NOT_REFUSED || ceiling->verdict.retry > own->verdict.retry;
    return ceiling->refusal != NOT_REFUSED && is_longer ? ceiling : own;
}

/* Whether it refuses, in earnest or as a dry run. */
static inline bool ruling_objects(const struct ruling *ruling)
{
    return ruling->own.refusal != NOT_REFUSED || ruling->ceiling.refusal != NOT_REFUSED;
}

static inline bool ruling_refuses(const struct ruling *ruling)
{
    return ruling_objects(ruling) && !ruling->limit->dry_run;
}

/* How the statistics count it. OUTCOMES if they do not: it allowed what another limit refused. */
enum outcome ruling_outcome(const struct decision *decision, const struct ruling *ruling,
                            bool waited);

/* Whether the client may be told how it stands. */
bool reading_is_shown(const struct reading *reading);
/* Whether it was refused for want of a slot, so that its numbers are about slots. */
bool reading_lacked_slot(const struct reading *reading);
/* The most that can be available. */
int64_t reading_capacity(const struct reading *reading);
int64_t reading_available(const struct reading *reading);
/* Who is listed for it. Under `all`, it is still worth knowing who uses the budget up. */
const char *reading_client(const struct decision *decision, const struct reading *reading);
