#include "fetch/fetch.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <sysexits.h>

#include "config/describe.h"
#include "fetch/advice.h"
#include "fetch/attempt.h"
#include "fetch/pace.h"
#include "fetch/spool.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/number.h"
#include "util/text.h"

/* GO_ON is no exit status: the URL needs another attempt. */
enum { REDIRECTS_MAX = 10, GO_ON = -1 };

struct fetcher {
    const struct options *options;
    CURL *curl;
    struct arena arena;
    struct paced_origin {
        struct paced_origin *next;
        const char *name;
        struct pace pace;
    } * origins;
};

struct job {
    struct arena arena;
    struct hop hop;
    struct output output;
    int64_t retries;
    int redirects;
    int64_t backs_off_until;
};

static struct pace *pace_for(struct fetcher *fetcher, const char *name)
{
    struct paced_origin *origin = fetcher->origins;
    while (origin != NULL && !string_is(origin->name, name))
        origin = origin->next;
    if (origin == NULL) {
        origin = arena_alloc(&fetcher->arena, sizeof *origin);
        origin->next = fetcher->origins;
        origin->name = arena_string(&fetcher->arena, name);
        pace_start(&origin->pace, &fetcher->arena, fetcher->options->rate);
        fetcher->origins = origin;
    }
    return &origin->pace;
}

static int fail_of_output(const struct job *job, int error)
{
    const char *path = job->output.path != NULL ? job->output.path : "the output";
    return fail(EX_IOERR, "cannot write %s%s: %s", path,
                job->output.is_replaced ? "" : " by way of TMPDIR", strerror(error));
}

static int wait_turn(const struct options *options, struct job *job, const struct pace *pace)
{
    const int64_t now = clock_boot();
    if (pace->asked - now > options->max_wait)
        return fail(EX_TEMPFAIL, "%s: the server asks for a wait of %s, and --max-wait is %s",
                    job->hop.shown,
                    describe_duration(&job->arena, divide_up(pace->asked - now, SECOND) * SECOND),
                    describe_duration(&job->arena, options->max_wait));
    const int64_t wait = max64(max64(pace->asked, pace->allowed), job->backs_off_until) - now;
    if (wait > 0 && options->verbose)
        log_line("%s: waiting %lld ms", job->hop.shown, (long long)wait);
    /* The clock is rounded down, and one more millisecond keeps "at least" true. */
    clock_sleep(wait > 0 ? wait + 1 : 0);
    return GO_ON;
}

static int follow(struct job *job, const struct attempt *attempt)
{
    const char *from = job->hop.shown;
    const char *problem =
        job->redirects++ < REDIRECTS_MAX
            ? hop_follow(&job->hop, &job->arena, attempt->outcome.status, attempt->location)
            : "there were too many";
    return problem != NULL ? fail(EX_UNAVAILABLE, "%s: redirect not followed: %s", from, problem)
                           : GO_ON;
}

static int retry_or_fail(const struct retry_policy *policy, struct job *job,
                         const struct attempt *attempt)
{
    const char *url = job->hop.shown;
    const enum retry_rule rule = retry_rule_for(&attempt->outcome);
    if (rule == RETRY_NOT)
        return fail(EX_UNAVAILABLE, "%s: %s", url, attempt->summary);
    if (rule == RETRY_IF_REPEATABLE && !hop_is_repeatable(&job->hop))
        return fail(EX_UNAVAILABLE, "%s: %s; a %s is not retried without an Idempotency-Key header",
                    url, attempt->summary, job->hop.method);
    if (job->retries == policy->retries)
        return fail(rule == RETRY_ALWAYS ? EX_TEMPFAIL : EX_UNAVAILABLE,
                    "%s: %s; gave up after attempt %lld", url, attempt->summary,
                    (long long)job->retries + 1);
    uint64_t luck = 0;
    randombytes_buf(&luck, sizeof luck);
    job->backs_off_until = clock_boot() + retry_pause(policy, job->retries++, luck);
    return GO_ON;
}

static int try_once(struct fetcher *fetcher, struct job *job)
{
    const struct options *options = fetcher->options;
    struct pace *pace = pace_for(fetcher, job->hop.origin);
    const int status = wait_turn(options, job, pace);
    if (status != GO_ON)
        return status;

    struct attempt attempt;
    struct outcome *outcome = &attempt.outcome;
    attempt_run(&attempt, fetcher->curl, &job->hop, options->timeout, job->output.spool);
    if (attempt.spool_error != 0)
        return fail_of_output(job, attempt.spool_error);
    if (options->verbose)
        log_line("%s: %s", job->hop.shown, attempt.summary);
    advice_read(fetcher->curl, pace->in_doubt, outcome);
    pace_learn(pace, outcome);

    if (outcome->is_whole && outcome->status / 100 == 2)
        return output_deliver(&job->output, &job->arena) ? EX_OK : fail_of_output(job, errno);
    if (outcome->is_whole && outcome->status / 100 == 3 && attempt.location != NULL)
        return follow(job, &attempt);
    return retry_or_fail(&options->retry, job, &attempt);
}

static int fetch_one(struct fetcher *fetcher, const struct hop *request, const char *path)
{
    struct job job = {.hop = *request};
    int status = output_open(&job.output, &job.arena, path) ? GO_ON : fail_of_output(&job, errno);
    while (status == GO_ON)
        status = try_once(fetcher, &job);
    if (job.output.spool != NULL)
        fclose(job.output.spool);
    arena_free(&job.arena);
    return status;
}

int fetch_all(const struct options *options)
{
    struct fetcher fetcher = {.options = options, .curl = curl_easy_init()};
    if (fetcher.curl == NULL)
        return fail(EX_UNAVAILABLE, "libcurl cannot start");
    int first_failure = EX_OK;
    /* Once standard output is broken, more requests would only waste the quota. */
    for (size_t i = 0; i < options->requests.count && !ferror(stdout); i++) {
        const char *path = i < options->outputs.count ? options->outputs.items[i] : NULL;
        const int status = fetch_one(&fetcher, &options->requests.items[i], path);
        if (first_failure == EX_OK)
            first_failure = status;
    }
    curl_easy_cleanup(fetcher.curl);
    arena_free(&fetcher.arena);
    return first_failure;
}
