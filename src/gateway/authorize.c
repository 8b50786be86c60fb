#include "gateway/authorize.h"

#include <sodium.h>
#include <string.h>

#include "answer/head.h"
#include "config/describe.h"
#include "util/log.h"

/* nginx asks again at once for an index file, and after a slow upstream for its error page. */
static constexpr int64_t ASKING_TIME = 2 * MINUTE;
#define PACKING sodium_base64_VARIANT_URLSAFE_NO_PADDING

static void warn_of_idle_settings(const struct decision *decision)
{
    struct host *host = decision->limiter->store->host;
    for (size_t i = 0; i < decision->rulings.count; i++) {
        const struct limit *limit = decision->rulings.items[i].limit;
        const char *settings = describe_needs_app(decision->arena, limit);
        if (settings != nullptr && log_once(host, LOG_IDLE_SETTING, limit->identity))
            log_line("limit=%s: %s cannot work when fcgilimit only decides; "
                     "each request is charged its cost and no more",
                     limit->name, settings);
    }
    const struct config *config = decision->limiter->config;
    for (size_t i = 0; i < config->plans.count; i++) {
        if (config->plans.items[i].grant.count > 0 && config->apps.count == 0 &&
            log_once(host, LOG_IDLE_GRANT, i))
            log_line("plan=%s: grant cannot work when fcgilimit only decides",
                     config->plans.items[i].name);
    }
}

/* The request was let in a moment ago, so all that is wanted is how its limits stand. */
static struct decision repeat_pass(const struct limiter *limiter, struct request *request)
{
    struct decision decision = limiter_decide(limiter, request, DECIDE_PEEK | DECIDE_NO_SLOTS);
    struct ruling *rulings = decision_revise(&decision);
    for (size_t i = 0; i < decision.rulings.count; i++)
        rulings[i].own.refusal = rulings[i].ceiling.refusal = NOT_REFUSED;
    decision_conclude(&decision);
    return decision;
}

static struct decision decide_once(const struct limiter *limiter, struct request *request)
{
    struct host *host = limiter->store->host;
    const char *request_id = request_param(request, "FCGILIMIT_REQUEST_ID");
    const uint64_t id = request_id != nullptr ? store_hash(limiter->store, request_id) : 0;
    if (request_id != nullptr && recent_have(host, RECENT_ASKED, id, clock_boot()))
        return repeat_pass(limiter, request);
    const struct decision decision = limiter_decide(limiter, request, DECIDE_NO_SLOTS);
    const struct admission admission = limiter_admit(&decision, &(struct admission_terms){});
    limiter_tally(&admission);
    warn_of_idle_settings(&decision);
    if (request_id != nullptr && admission.decision.answer == ANSWER_PASS)
        recent_count(host, RECENT_ASKED, id, clock_boot(), ASKING_TIME);
    return admission.decision;
}

static struct reply reply_of_pass(const struct decision *decision)
{
    struct reply reply = {.status = 200};
    quota_headers(&reply.headers, decision, nullptr);
    header_add(&reply.headers, "Variable-RATELIMIT_PLAN", decision->client.plan);
    header_add(&reply.headers, "Variable-RATELIMIT_CLIENT", decision->client.label);
    return reply;
}

/* What was `logged` goes along, as only the second request can have an error log of its own. */
static void pack(struct reply *refusal, const struct request *request, const char *logged)
{
    struct reply outer = {.status = 403};
    text_put(&outer.headers, text_string(&refusal->headers));
    struct text answer = {};
    text_add(&answer, logged, strlen(logged) + 1);
    reply_finish(refusal, request, &answer);
    const size_t room = sodium_base64_encoded_len(answer.size, PACKING);
    header_add(&outer.headers, "Fcgilimit-Answer",
               sodium_bin2base64(arena_alloc(request->arena, room), room,
                                 (const uint8_t *)answer.bytes, answer.size, PACKING));
    text_free(&answer);
    *refusal = outer;
}

struct reply authorize(const struct limiter *limiter, struct request *request, bool is_authorizer)
{
    struct text logged = {};
    request->program = "";
    log_copy_to(&logged);
    const struct decision decision = decide_once(limiter, request);
    log_copy_to(nullptr);
    const bool passes = decision.answer == ANSWER_PASS;
    struct reply reply = passes ? reply_of_pass(&decision) : reply_of_refusal(&decision, request);
    if (!passes && !is_authorizer)
        pack(&reply, request, text_string(&logged));
    text_free(&logged);
    return reply;
}

bool authorize_unpack(const struct request *request, struct text *out)
{
    const char *packed = request_param(request, "FCGILIMIT_ANSWER");
    if (packed == nullptr)
        return false;
    size_t size = strlen(packed);
    uint8_t *answer = arena_alloc(request->arena, size);
    if (sodium_base642bin(answer, size, packed, size, nullptr, &size, nullptr, PACKING) != 0)
        return false;
    const size_t logged = strnlen((const char *)answer, size);
    if (logged == size)
        return false;
    log_raw((const char *)answer, logged);
    text_add(out, (const char *)answer + logged + 1, size - logged - 1);
    return true;
}
