/* Each URL's way through waits, attempts and redirects to its output. */
#include <errno.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sysexits.h>

#include "config/describe.h"
#include "fetch/options.h"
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
    LIST_OF(struct pace) paces;
};

struct download {
    struct arena arena;
    struct hop hop;
    struct output output;
    int64_t retries;
    int redirects;
    int64_t backs_off_until;
};

static struct pace *pace_for(struct fetcher *fetcher, const char *origin)
{
    for (size_t i = 0; i < fetcher->paces.count; i++) {
        if (string_is(fetcher->paces.items[i].origin, origin))
            return &fetcher->paces.items[i];
    }
    struct pace *pace = ARENA_APPEND(&fetcher->arena, &fetcher->paces);
    pace_start(pace, &fetcher->arena, origin, fetcher->options->rate);
    return pace;
}

static int fail_of_output(const struct download *download, int error)
{
    const char *path = download->output.path != nullptr ? download->output.path : "the output";
    return fail(EX_IOERR, "cannot write %s%s: %s", path,
                download->output.is_replaced ? "" : " by way of TMPDIR", strerror(error));
}

static int wait_turn(const struct options *options, struct download *download,
                     const struct pace *pace)
{
    const int64_t now = clock_boot();
    if (pace->asked - now > options->max_wait)
        return fail(
            EX_TEMPFAIL, "%s: the server asks for a wait of %s, and --max-wait is %s",
            download->hop.shown,
            describe_duration(&download->arena, divide_up(pace->asked - now, SECOND) * SECOND),
            describe_duration(&download->arena, options->max_wait));
    const int64_t wait = max64(max64(pace->asked, pace->allowed), download->backs_off_until) - now;
    if (wait > 0 && options->verbose)
        log_line("%s: waiting %lld ms", download->hop.shown, (long long)wait);
    /* The clock is rounded down, and one more millisecond keeps "at least" true. */
    clock_sleep(wait > 0 ? wait + 1 : 0);
    return GO_ON;
}

static int follow(struct download *download, const struct attempt *attempt)
{
    const char *from = download->hop.shown;
    const char *problem =
        download->redirects++ < REDIRECTS_MAX
            ? hop_follow(&download->hop, &download->arena, attempt->status, attempt->location)
            : "there were too many";
    return problem != nullptr ? fail(EX_UNAVAILABLE, "%s: redirect not followed: %s", from, problem)
                              : GO_ON;
}

static bool may_be_temporary(const struct attempt *attempt)
{
    return attempt->status == 408 || attempt->status / 100 == 5 ||
           (attempt->is_transient && attempt->status < 400);
}

/* From zero to the backoff, which doubles with each retry. */
static int64_t random_pause(const struct options *options, int64_t retried)
{
    enum { DOUBLINGS_MAX = 59 };
    const int64_t growth = INT64_C(1) << min64(retried, DOUBLINGS_MAX);
    const int64_t longest =
        min64(multiply_divide(options->backoff, growth, 1).whole, options->max_backoff);
    uint64_t random = 0;
    randombytes_buf(&random, sizeof random);
    return (int64_t)(random % (uint64_t)(longest + 1));
}

static int retry_or_fail(const struct options *options, struct download *download,
                         const struct attempt *attempt)
{
    const char *url = download->hop.shown;
    /* A refused request did nothing. After the others, nobody knows. */
    const bool refused = attempt_is_refusal(attempt);
    if (!refused && !may_be_temporary(attempt))
        return fail(EX_UNAVAILABLE, "%s: %s", url, attempt->summary);
    if (!refused && !hop_is_repeatable(&download->hop))
        return fail(EX_UNAVAILABLE, "%s: %s; a %s is not retried without an Idempotency-Key header",
                    url, attempt->summary, download->hop.method);
    if (download->retries == options->retries)
        return fail(refused ? EX_TEMPFAIL : EX_UNAVAILABLE, "%s: %s; gave up after attempt %lld",
                    url, attempt->summary, (long long)download->retries + 1);
    download->backs_off_until = clock_boot() + random_pause(options, download->retries++);
    return GO_ON;
}

static int try_once(struct fetcher *fetcher, struct download *download)
{
    const struct options *options = fetcher->options;
    struct pace *pace = pace_for(fetcher, download->hop.origin);
    const int status = wait_turn(options, download, pace);
    if (status != GO_ON)
        return status;

    struct attempt attempt;
    attempt_run(&attempt, fetcher->curl, &download->hop, options->timeout, download->output.spool);
    if (attempt.spool_error != 0)
        return fail_of_output(download, attempt.spool_error);
    if (options->verbose)
        log_line("%s: %s", download->hop.shown, attempt.summary);
    attempt_read_advice(&attempt, fetcher->curl, pace->in_doubt);
    pace_learn(pace, &attempt);

    if (attempt.is_whole && attempt.status / 100 == 2)
        return output_deliver(&download->output, &download->arena)
                   ? EX_OK
                   : fail_of_output(download, errno);
    if (attempt.is_whole && attempt.status / 100 == 3 && attempt.location != nullptr)
        return follow(download, &attempt);
    return retry_or_fail(options, download, &attempt);
}

static int fetch_one(struct fetcher *fetcher, const struct hop *request, const char *path)
{
    struct download download = {.hop = *request};
    int status = output_open(&download.output, &download.arena, path)
                     ? GO_ON
                     : fail_of_output(&download, errno);
    while (status == GO_ON)
        status = try_once(fetcher, &download);
    if (download.output.spool != nullptr)
        fclose(download.output.spool);
    arena_free(&download.arena);
    return status;
}

/* Returns the first failure's status. */
static int fetch_all(const struct options *options)
{
    struct fetcher fetcher = {.options = options, .curl = curl_easy_init()};
    if (fetcher.curl == nullptr)
        return fail(EX_UNAVAILABLE, "libcurl cannot start");
    int first_failure = EX_OK;
    /* Once standard output is broken, more requests would only waste the quota. */
    for (size_t i = 0; i < options->requests.count && !ferror(stdout); i++) {
        const char *path = i < options->outputs.count ? options->outputs.items[i] : nullptr;
        const int status = fetch_one(&fetcher, &options->requests.items[i], path);
        if (first_failure == EX_OK)
            first_failure = status;
    }
    curl_easy_cleanup(fetcher.curl);
    arena_free(&fetcher.arena);
    return first_failure;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then one more full disk */
    log_set_name("fcgilimit-fetch");
    struct options options;
    int status = options_read(&options, argc, argv);
    if (status == EX_OK && options.requests.count > 0)
        status = fetch_all(&options);
    options_free(&options);
    return status;
}
