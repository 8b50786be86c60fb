/*
 * A request's way through the limits, the same in every mode. No stage changes what it is given.
 *
 *     request -> charges -> decision -> admission -> (the app runs) -> settlement
 */
#pragma once

#include "limiter/decision.h"
#include "queue/slots.h"

/* What the queue needs to know of a request. It may be all zeros. */
struct admission_terms {
    const struct request *request; /* for its kind */
    bool may_get_page;             /* the waiting page, so it need not wait long */
    const char *cgi;               /* the program that would run, or */
    const char *fastcgi;           /* the app that would be asked */
    bool holds_server_worker;      /* the web server has few, and one is tied up while it waits */
    struct client_watch watch;
};

/* A decision, as it stands once the request has waited. */
struct admission {
    struct decision decision;
    struct seat *seat;  /* that holds its slots, or nullptr */
    bool waited;        /* for them */
    bool was_abandoned; /* by its client, while it waited */
    bool awaits_taking; /* a slot would be freed by limiter_note_taken */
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

/* A decision, with the costs and balances that the app's answer has led to so far. */
struct settlement {
    struct decision decision;
    const bool *is_final; /* for each ruling; nullptr at first */
};

enum decide_option {
    DECIDE_PEEK = 1,     /* charge nothing, and start no ban */
    DECIDE_NO_SLOTS = 2, /* nobody will say when the request has ended */
    DECIDE_PATIENT = 4,  /* the caller waits as it is told, so a refusal earns no ban */
};

/* Finds the client and the limits that apply, and charges all of them or none. */
struct decision limiter_decide(const struct limiter *limiter, struct request *request,
                               unsigned options);
/* The same for one limit, and a client as a script names it. */
struct decision limiter_take(const struct limiter *limiter, struct arena *arena, const char *client,
                             const struct limit *limit, int64_t cost, unsigned options);
/* Waits out a delay and for slots. If there is no room, it gives the charges back and refuses. */
struct admission limiter_admit(const struct decision *decision,
                               const struct admission_terms *terms);
/* Counts the outcome, and logs the first of a run of refusals. */
void limiter_tally(const struct admission *admission);
/* Its CGI program has started, in this process group. */
void limiter_note_started(const struct admission *admission, pid_t group);
/* Its FastCGI app has begun on it, so it is no longer in that app's backlog. */
void limiter_note_taken(const struct admission *admission);
/* Its app has ended, and its kind of URL is to be charged this many milliseconds. */
void limiter_note_cost(const struct admission *admission, int64_t cost);
/* Frees the request's slots. `memory` is the most that its program took, or 0 if that is unknown.
 */
void limiter_leave(const struct admission *admission, int64_t memory);
/* Applies refunds and measured costs, as far as `usage` tells them and `earlier` has not. */
struct settlement limiter_settle(const struct settlement *earlier, const struct usage *usage);
/* Gives back all that was charged, for a request that will not run after all. */
struct decision limiter_cancel(const struct decision *decision);
