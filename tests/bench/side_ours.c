/* The whole decision as a worker makes it, from a request's params to the statistics. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "limiter/bucket.h"
#include "limiter/limiter.h"
#include "side.h"
#include "util/log.h"
#include "util/number.h"

enum { PARAM_SIZE = 64, PAGES_PER_SECTION = 5, ENTRIES_PER_COMMIT = 1000 };

static const struct options *options;
static struct config *config;
static struct limiter limiter;

static void open_side(const struct options *given)
{
    options = given;
    config = config_load(options->config, nullptr);
    if (config->errors.size > 0)
        errx(1, "%s", config->errors.bytes);
    limiter = (struct limiter){config, store_open(&config->store, STORE_RESIDENT)};
    if (limiter.store->problem.size > 0)
        errx(1, "%s", limiter.store->problem.bytes);
    if (config->store.redis.url != nullptr && limiter.store->first_tier != TIER_REDIS)
        errx(1, "the config names Redis, but the store does not use it");
}

static void close_side(void)
{
    store_close(limiter.store);
    config_free(config);
}

static void drop_line(void *, const char *, size_t)
{
}

static void *connect_caller(void)
{
    static const struct log_sink sink = {drop_line, nullptr};
    log_attach(&sink);
    return nullptr;
}

static void disconnect_caller(void *)
{
    log_attach(nullptr);
}

/* A decision that took a short cut must not count as a fast one. */
static void insist_on_real(const struct decision *decision)
{
    struct store *store = limiter.store;
    if (decision->rulings.count == 0)
        errx(1, "no limit applied to %s", decision->path);
    const struct reading *reading = &decision->rulings.items[0].own;
    if (decision->tier != store->first_tier || !reading->is_metered ||
        reading->refusal == REFUSED_STORE) {
        const char *problem = store_problem(store, store->first_tier, decision->arena);
        errx(1, "a decision was not made by the store's first tier: %s",
             problem != nullptr ? problem : "it gave no reason");
    }
    if (reading->overflowed)
        errx(1, "there are more clients than max_clients");
    if (options->keys > 0 && decision->client.key == nullptr)
        errx(1, "an API key is not registered");
}

struct params {
    char address[PARAM_SIZE];
    char uri[PARAM_SIZE];
    char path[PARAM_SIZE];
    char key[PARAM_SIZE];
};

static void write_params(struct params *params, const struct caller_request *request)
{
    stpcpy(stpcpy(params->address, "REMOTE_ADDR="), request->address);
    char path[PARAM_SIZE / 2] = "/s0/p0";
    if (options->sections > 1)
        snprintf(path, sizeof path, "/s%u/p%u", request->client % (uint32_t)options->sections,
                 request->client / (uint32_t)options->sections % PAGES_PER_SECTION);
    stpcpy(stpcpy(params->uri, "REQUEST_URI=/app"), path);
    stpcpy(stpcpy(params->path, "PATH_INFO="), path);
    if (options->keys > 0)
        snprintf(params->key, PARAM_SIZE, "HTTP_X_API_KEY=bench-key-%" PRId64,
                 request->client * options->keys / max64(options->clients, 1) % options->keys);
}

/* What the history needs to know of a decision. */
struct outline {
    bool allowed;
    uint64_t bucket;
    struct rate rate;
    int64_t used;
    int64_t now;
};

static struct outline decide(const struct caller_request *asked, unsigned how)
{
    struct params own;
    write_params(&own, asked);
    const char *const params[] = {"QUERY_STRING=",
                                  "REQUEST_METHOD=GET",
                                  "SCRIPT_NAME=/app",
                                  own.uri,
                                  own.path,
                                  "SERVER_PROTOCOL=HTTP/1.1",
                                  "GATEWAY_INTERFACE=CGI/1.1",
                                  own.address,
                                  "REMOTE_PORT=50000",
                                  "SERVER_NAME=example.org",
                                  "SCRIPT_FILENAME=/srv/app",
                                  "HTTP_HOST=example.org",
                                  "HTTP_USER_AGENT=bench",
                                  "HTTP_ACCEPT=*/*",
                                  options->keys > 0 ? own.key : nullptr,
                                  nullptr};
    struct arena arena = {};
    struct request request;
    request_init(&request, &arena, params, false);
    const struct decision decision = limiter_decide(&limiter, &request, how);
    const bool cancels = asked->client % 100 < options->cancel;
    limiter_tally(&(struct admission){.decision = cancels ? limiter_cancel(&decision) : decision});
    insist_on_real(&decision);
    const struct reading *reading = &decision.rulings.items[0].own;
    const struct outline outline = {decision.answer == ANSWER_PASS, reading->bucket,
                                    reading->quota->rate, reading->balance.used, decision.at.now};
    arena_free(&arena);
    return outline;
}

static bool allows(void *, const struct caller_request *request)
{
    return decide(request, 0).allowed;
}

const struct side side_ours = {open_side, close_side, connect_caller, disconnect_caller, allows};

struct backdating {
    struct outline of;
    int64_t from;
};

static void backdate(struct txn *txn, void *context)
{
    const struct backdating *job = context;
    const struct moment present = txn->at;
    const int64_t until = min64(job->from + ENTRIES_PER_COMMIT, job->of.now);
    for (txn->at.now = job->from; txn->at.now < until; txn->at.now++) {
        struct bucket bucket;
        bucket_open(&bucket, txn, job->of.bucket, &job->of.rate);
        meter_charge(&bucket.meter, 1);
        bucket_save(&bucket);
    }
    txn->at = present;
}

/* Charges in one millisecond share an entry, so requests would need as long as the log spans. */
void ours_write_history(const struct caller_request *request)
{
    struct backdating job = {.of = decide(request, DECIDE_PEEK)};
    for (job.from = job.of.now - options->history; job.from < job.of.now;
         job.from += ENTRIES_PER_COMMIT) {
        if (!store_run(limiter.store, backdate, &job))
            errx(1, "cannot write the history");
    }
    const struct outline after = decide(request, DECIDE_PEEK);
    if (after.used < options->history - (after.now - job.of.now) - 1)
        errx(1, "the log holds only %" PRId64 " entries; is its window too short?", after.used);
}
