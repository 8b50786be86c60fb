#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "gateway/outbox.h"
#include "util/log.h"
#include "util/number.h"
#include "worker/last_good.h"
#include "worker/worker.h"

struct plain {
    struct exchange exchange;
    long long unread; /* of the body; -1 to read to its end */
    size_t offered;   /* to the server so far */
};

static ssize_t read_body(void *context, char *buffer, size_t size, int64_t patience)
{
    struct plain *plain = context;
    if (plain->unread == 0)
        return 0;
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, (int)patience) <= 0)
        return -1;
    if (plain->unread < 0)
        return read(STDIN_FILENO, buffer, size);
    const ssize_t got = read(STDIN_FILENO, buffer, (size_t)min64((int64_t)size, plain->unread));
    plain->unread -= max64(got, 0);
    return got > 0 ? got : -1;
}

static void frame(void *context, const char *bytes, size_t size)
{
    text_add(&((struct exchange *)context)->wire, bytes, size);
}

/* Any pipe takes the first PIPE_BUF bytes at once. */
static ssize_t send_now(void *context, const char *bytes, size_t size)
{
    struct plain *plain = context;
    if (plain->offered <= PIPE_BUF && (plain->offered += size) > PIPE_BUF)
        fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) | O_NONBLOCK);
    return write(STDOUT_FILENO, bytes, size);
}

static void finish_output(struct exchange *exchange)
{
    outbox_drain(exchange);
    outbox_finish(exchange);
}

/* Descriptor 1 stays taken, so that no file that is opened later gets what is meant for it. */
static void end_output(void *context)
{
    finish_output(context);
    if (freopen("/dev/null", "w", stdout) == nullptr)
        log_line("cannot close the output: %s", strerror(errno));
}

static atomic_bool told_to_stop;

static void note_sigterm(int)
{
    told_to_stop = true;
}

/* The web server times a plain CGI by itself. From here on, its SIGTERM must end the app too. */
static void catch_sigterm(void *)
{
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = note_sigterm}, nullptr);
}

static long long body_length(const struct request *request)
{
    const long long length = request_content_length(request);
    const char *method = request_param(request, "REQUEST_METHOD");
    const bool may_have_one = request_param(request, "HTTP_TRANSFER_ENCODING") != nullptr ||
                              (!string_is(method, "GET") && !string_is(method, "HEAD"));
    return length >= 0 || may_have_one ? length : 0;
}

static int handle(struct exchange *exchange)
{
    struct text errors = {};
    struct config *config = last_good_load(config_path(nullptr), &errors);
    const bool is_usable = config->errors.size == 0;
    if (!is_usable) {
        fputs(config->errors.bytes, stderr);
        gateway_fail(exchange, 500);
        finish_output(exchange);
    } else {
        const struct limiter limiter = {config, store_open(&config->store, STORE_ONCE)};
        if (errors.size > 0)
            last_good_log_errors(limiter.store, errors.bytes);
        else
            last_good_save(config);
        gateway_handle(&limiter, exchange);
        finish_output(exchange);
        fclose(stdout); /* the client need not wait for the rest */
        store_close(limiter.store);
    }
    text_free(&errors);
    config_free(config);
    return is_usable ? EX_OK : EX_CONFIG;
}

void process_prepare(void)
{
    int fd = 0;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO) {
    }
    if (fd >= 0)
        close(fd);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then one more full disk */
    signal(SIGCHLD, SIG_DFL);
}

int plain_run(void)
{
    static const struct exchange_steps steps = {read_body,  frame,   send_now,
                                                end_output, nullptr, catch_sigterm};
    process_prepare();
    const struct request request = {.params = (const char *const *)environ};
    if (request_param(&request, "REQUEST_METHOD") == nullptr) {
        log_line("fcgilimit.cgi is for a web server to run; see fcgilimit(8)");
        return EX_USAGE;
    }
    struct plain plain = {
        .exchange = {.steps = &steps,
                     .params = request.params,
                     .server_fd = STDOUT_FILENO,
                     .server_redirects = true,
                     .self = "/proc/self/exe",
                     .told_to_stop = &told_to_stop},
        .unread = body_length(&request),
    };
    /* Only fcgilimit sets this, so a copy of this program has been taken for an app. */
    if (request_param(&request, "RATELIMIT_PLAN") != nullptr) {
        log_line("answered 403: fcgilimit.cgi does not run behind fcgilimit");
        gateway_fail(&plain.exchange, 403);
        finish_output(&plain.exchange);
        return EX_OK;
    }
    return handle(&plain.exchange);
}
