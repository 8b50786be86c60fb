/* The browser carries what it can of the count, since a crawl soon pushes ours out of memory. */
#include "answer/reload.h"

#include "client/cookie.h"

/* The waiting page reloads for the first of these. After the second, a new visit starts afresh. */
static constexpr int64_t RELOADING_TIME = 30 * SECOND;
static constexpr int64_t VISIT_TIME = 2 * MINUTE;

/* For a browser that sends neither cookie nor Referer. Its tabs may all be at one URL. */
enum { BLIND_RELOADS_MAX = 8 };

static enum reload without_cookie(const struct store *store, const struct request *request)
{
    const int64_t pages = cookieless_reloads(store, request);
    /* The page after a form that was sent refers to itself too, but it is the first. */
    if (pages > 1 && request_refers_to_itself(request))
        return RELOAD_NO_COOKIE;
    return pages > BLIND_RELOADS_MAX ? RELOAD_ENOUGH : RELOAD_YES;
}

enum reload reload_of_waiting_page(const struct store *store, const struct request *request,
                                   const char **cookie)
{
    const int64_t waited = visitor_time_waiting(store, request);
    /* A tab in the background may take minutes over each reload. */
    const bool is_new_visit = waited < 0 || waited == INT64_MAX ||
                              (waited > VISIT_TIME && !request_refers_to_itself(request));
    *cookie = is_new_visit ? visitor_cookie(store, request) : nullptr;
    if (waited < 0)
        return without_cookie(store, request);
    return is_new_visit || waited < RELOADING_TIME ? RELOAD_YES : RELOAD_ENOUGH;
}

static bool allows_more(const struct rate *rate, const struct rate *other)
{
    return rate->amount == RATE_UNLIMITED || rate->amount > other->amount ||
           rate->burst > other->burst || rate->window < other->window;
}

static bool plan_may_help(const struct plan *plan, const struct reading *reading)
{
    const struct limit *limit = reading->quota->limit;
    const bool for_all = limit_counts_per(limit, PER_ALL);
    if (reading->refusal == REFUSED_BUSY) /* a plan goes first in the queue */
        return for_all && !limit->is_auto;
    const struct allowance *allowance = limit_allowance(limit, plan->name);
    if (reading->refusal != REFUSED_RATE || allowance->rate.amount == 0)
        return false;
    const struct rate rate =
        reading->quota->is_ceiling ? ceiling_rate(limit, allowance->rate) : allowance->rate;
    const bool has_own_lane = for_all && allowance->plan != nullptr && allowance->has_rate;
    return has_own_lane || allows_more(&rate, &reading->quota->rate);
}

enum reload reload_of_refusal(const struct decision *decision, struct request *request)
{
    const struct plan *plan =
        cookie_plan_on_offer(decision->limiter->config, &decision->client, request);
    if (plan == nullptr || decision->answer != ANSWER_REFUSE || !request_wants_page(request))
        return RELOAD_USELESS;
    for (size_t i = 0; i < decision->rulings.count; i++) {
        const struct ruling *ruling = &decision->rulings.items[i];
        if (ruling_refuses(ruling) && !plan_may_help(plan, ruling_reading(ruling)))
            return RELOAD_USELESS;
    }
    const int64_t age = cookie_claimed_age(request, plan);
    if (age >= 0 && age < plan->cookie &&
        (age < RELOADING_TIME || request_refers_to_itself(request)))
        return RELOAD_OTHER_ADDRESS;
    return without_cookie(decision->limiter->store, request);
}
