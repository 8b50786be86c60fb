/*
 * A request's way through the limits, the same in every mode:
 *
 *     limiter_decide -> limiter_admit -> limiter_record -> the app -> limiter_settle ->
 * limiter_leave
 */
#pragma once

#include "rate/meter.h"
#include "store/store.h"

struct limiter {
    const struct config *config;
    struct store *store;
};

struct client {
    struct origin origin;
    const char *key;     /* the name of its registered API key, or NULL */
    const char *user;    /* or NULL */
    const char *typed;   /* for a command, CLIENT as it was typed; else NULL */
    const char *address; /* the label of its address */
    const char *label;   /* of its key, else its user, else its address */
    const char *plan;
    uint32_t rank; /* in a queue; the lowest goes first */
    bool exempt;
};

enum charge_role {
    ROLE_OWN,
    ROLE_SHARED,  /* the bucket also refuses people who did not fill it */
    ROLE_CEILING, /* holds an address to `values_per_address`; follows its limit's own charge */
};

enum refusal { NOT_REFUSED, REFUSED_RATE, REFUSED_BAN, REFUSED_BUSY, REFUSED_STORE };

/* What one limit asks of one request, and what came of it. */
struct charge {
    const struct limit *limit;
    struct rate rate; /* its plan's; may be unlimited */
    const char *label;
    uint64_t label_hash;
    enum charge_role role;
    int64_t cost;
    int64_t slots;

    bool waived; /* the store failed, and on_error lets it pass */
    bool paid;
    bool settled;
    bool waited;
    bool overflowed;
    enum refusal refusal;
    struct verdict verdict;
    struct standing standing;
    int64_t receipt;
    uint64_t bucket; /* the id of the row that it was judged by */
};

enum answer { ANSWER_PASS, ANSWER_REFUSE, ANSWER_BANNED };

struct decision {
    const struct limiter *limiter;
    struct arena *arena;
    struct client client;
    const char *path;
    struct {
        struct charge *items;
        size_t count;
    } charges;

    enum answer answer;
    const struct charge *refuser; /* for ANSWER_REFUSE: the one with the longest wait */
    struct manual_ban ban;        /* for ANSWER_BANNED */
    int64_t retry;                /* or RETRY_NEVER */
    int64_t delay;
    struct moment at;
    int64_t tick;        /* store_tick at that moment */
    enum tier_name tier; /* that judged it, or was the last to be tried */
    struct seat *seat;
};

enum decide_option {
    DECIDE_PEEK = 1,     /* charge nothing, and start no ban */
    DECIDE_NO_SLOTS = 2, /* nobody will say when the request has ended */
    DECIDE_PATIENT = 4,  /* the caller waits as it is told, so a refusal earns no ban */
};

/* What running the app took. Until it is `complete`, only the response's head is known. */
struct usage {
    const struct response *response;
    bool complete;
    int64_t reported; /* -1 if the app did not say */
    int64_t cpu_ms;   /* -1 if it was not a CGI */
    int64_t time_ms;
    int64_t bytes;
};

/* Finds the client and the limits that apply, and charges all of them or none. */
void limiter_decide(const struct limiter *limiter, struct request *request, unsigned options,
                    struct decision *decision);
/* The same for one limit and a client named by a script. The arena and client are set already. */
void limiter_take(struct decision *decision, const struct limit *limit, int64_t cost,
                  unsigned options);
/* Waits out a delay and for slots. If there is no room, it gives the charges back and refuses. */
void limiter_admit(struct decision *decision);
/* Counts the outcome, and logs the first of a run of refusals. */
void limiter_record(const struct decision *decision);
/* Applies refunds and measured costs, as far as `usage` tells them. May be called again. */
void limiter_settle(struct decision *decision, const struct usage *usage);
/* Gives back all that was charged, for a request that will not run after all. */
void limiter_cancel(struct decision *decision);
/* Frees the request's slots. */
void limiter_leave(struct decision *decision);

/* Sets the answer from the charges. */
void decision_conclude(struct decision *decision);

static inline bool charge_has_rate(const struct charge *charge)
{
    return charge->rate.amount != RATE_UNLIMITED && !charge->waived;
}

/* Whether it refuses in earnest, rather than as a dry run. */
static inline bool charge_refuses(const struct charge *charge)
{
    return charge->refusal != NOT_REFUSED && !charge->limit->dry_run;
}
