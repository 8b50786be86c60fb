/* By draft-ietf-httpapi-ratelimit-headers. `r` and `t` repeat `a` and `w` for its older readers. */
#include "answer/quota.h"

#include "limiter/standing.h"
#include "util/number.h"

int64_t policy_quota(const struct decision *decision, const struct charge *charge, int64_t *window)
{
    *window = 0;
    if (charge_lacked_slot(charge))
        return charge->slots;
    /* The header has only whole seconds, so 10 per 500 ms is told as 20 per second. */
    const int64_t length = rate_window_at(&charge->rate, decision->at.wall);
    *window = divide_up(length, SECOND);
    return min64(multiply_divide(charge->rate.amount, *window * SECOND, length).whole,
                 RATE_AMOUNT_MAX);
}

static void add_parameter(struct text *head, const char *name, int64_t value)
{
    text_put(head, name);
    text_number(head, value);
}

static void add_policy(struct text *head, const struct decision *decision,
                       const struct charge *charge)
{
    int64_t window = 0;
    add_parameter(head, ";q=", policy_quota(decision, charge, &window));
    if (charge_lacked_slot(charge)) {
        text_put(head, ";qu=\"concurrent-requests\"");
        return;
    }
    if (charge->limit->unit == UNIT_BYTES)
        text_put(head, ";qu=\"content-bytes\"");
    add_parameter(head, ";w=", window);
    if (charge->limit->unit == UNIT_CPU_MS || charge->limit->unit == UNIT_TIME_MS)
        text_printf(head, ";fcgilimit-unit=\"%s\"", unit_names[charge->limit->unit]);
}

/* From the moment of the decision. */
static int64_t time_to_more(const struct charge *charge)
{
    const bool waits = charge->refusal != NOT_REFUSED && charge->verdict.retry != RETRY_NEVER;
    return waits ? charge->verdict.retry : charge->standing.rises;
}

static void add_standing(struct text *head, const struct decision *decision,
                         const struct charge *charge)
{
    const int64_t passed =
        decision->answer == ANSWER_PASS ? store_tick(decision->limiter->store) - decision->tick : 0;
    const int64_t seconds = divide_up(max64(time_to_more(charge) - passed, 0), SECOND);
    add_parameter(head, ";a=", charge_available(charge));
    add_parameter(head, ";w=", seconds);
    add_parameter(head, ";c=", charge->cost);
    add_parameter(head, ";r=", charge_available(charge));
    add_parameter(head, ";t=", seconds);
}

/* A limit is one member: its ceiling speaks for it only when that is what refuses. */
static bool is_member(const struct decision *decision, size_t i)
{
    const struct charge *charge = &decision->charges.items[i];
    if (charge->role == ROLE_CEILING)
        return charge_is_shown(charge) && charge[-1].refusal == NOT_REFUSED;
    const bool ceiling_speaks = i + 1 < decision->charges.count && charge[1].role == ROLE_CEILING &&
                                charge[1].refusal != NOT_REFUSED && charge->refusal == NOT_REFUSED;
    return charge_is_shown(charge) && !ceiling_speaks;
}

static void add_list(struct text *head, const char *name, const struct decision *decision,
                     void (*add)(struct text *, const struct decision *, const struct charge *))
{
    const size_t start = head->size;
    for (size_t i = 0; i < decision->charges.count; i++) {
        if (!is_member(decision, i))
            continue;
        text_put(head, head->size == start ? name : ", \"");
        text_put(head, decision->charges.items[i].limit->name);
        text_put(head, "\"");
        add(head, decision, &decision->charges.items[i]);
    }
    if (head->size > start)
        text_put(head, "\r\n");
}

static void add_legacy(struct text *head, const struct decision *decision)
{
    const struct charge *charge = decision_tightest(decision);
    if (charge == NULL || !charge_is_shown(charge))
        return;
    /* A slot is refused after its wait, so the time counts from now. */
    const int64_t from = charge->refusal == REFUSED_BUSY ? clock_wall() : decision->at.wall;
    add_parameter(head, "X-RateLimit-Limit: ", charge_capacity(charge));
    add_parameter(head, "\r\nX-RateLimit-Remaining: ", charge_available(charge));
    add_parameter(head, "\r\nX-RateLimit-Reset: ", divide_up(from + time_to_more(charge), SECOND));
    text_put(head, "\r\n");
}

void quota_headers(struct text *head, const struct decision *decision,
                   const struct response *response)
{
    const unsigned styles = decision->limiter->config->server.headers;
    /* A client that is told it has nothing left may not follow a redirect. */
    const bool redirects = response != NULL && response->status / 100 == 3;
    if ((styles & HEADERS_IETF) && !redirects) {
        add_list(head, "RateLimit-Policy: \"", decision, add_policy);
        add_list(head, "RateLimit: \"", decision, add_standing);
    }
    /* These are no lists, so an app's own cannot have ours beside them. */
    if ((styles & HEADERS_LEGACY) &&
        (response == NULL || response_header(response, "X-RateLimit-Remaining") == NULL))
        add_legacy(head, decision);
    if (decision->answer != ANSWER_PASS && decision_retry_seconds(decision) > 0) {
        add_parameter(head, "Retry-After: ", decision_retry_seconds(decision));
        text_put(head, "\r\n");
    }
}
