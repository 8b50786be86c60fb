#include "visit.h"

#include "limiter/account.h"

struct decision *visit_with(const struct limiter *limiter, struct request *request)
{
    struct decision *decision = arena_alloc(&scratch, sizeof *decision);
    *decision = limiter_decide(limiter, request, 0);
    return decision;
}

struct decision *visit(const struct limiter *limiter, const char *address, const char *target)
{
    const char *peer = arena_printf(&scratch, "REMOTE_ADDR=%s", address);
    const char *uri = arena_printf(&scratch, "REQUEST_URI=%s", target);
    return visit_with(limiter, request_with(PARAMS(peer, uri)));
}

int visit_many(const struct limiter *limiter, const char *address, int count)
{
    int passed = 0;
    for (int i = 0; i < count; i++) {
        struct arena arena = {};
        const char *params[] = {arena_printf(&arena, "REMOTE_ADDR=%s", address), nullptr};
        struct request request;
        request_init(&request, &arena, params, false);
        const struct decision decision = limiter_decide(limiter, &request, 0);
        passed += passes(&decision);
        arena_free(&arena);
    }
    return passed;
}

void visit_answer(struct decision *decision, int status, int64_t reported)
{
    const struct response response = {.status = status};
    const struct usage usage = {&response, .complete = true, .reported = reported};
    *decision = limiter_settle(&(struct settlement){.decision = *decision}, &usage).decision;
}

void visit_turn_away(struct decision *decision)
{
    *decision = limiter_cancel(decision);
}

bool visit_reset(const struct limiter *limiter, const char *client)
{
    const struct account_query query = {client, .clear_buckets = true, .clear_bans = true};
    struct account account;
    return account_find(limiter, &scratch, &query, &account);
}
