#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "gateway/exchange.h"
#include "util/log.h"
#include "util/number.h"
#include "worker/last_good.h"
#include "worker/worker.h"

enum { LOOK_INTERVAL = 50 };

struct plain {
    struct exchange exchange;
    long long unread; /* of the body; -1 to read to its end */
    atomic_bool stop;
};

static ssize_t read_body(void *context, char *buffer, size_t size)
{
    struct plain *plain = context;
    if (plain->unread == 0)
        return 0;
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, LOOK_INTERVAL) <= 0) {
        if (plain->stop)
            return -1;
    }
    if (plain->unread < 0)
        return read(STDIN_FILENO, buffer, size);
    const ssize_t got = read(STDIN_FILENO, buffer, (size_t)min64((int64_t)size, plain->unread));
    plain->unread -= max64(got, 0);
    return got > 0 ? got : -1;
}

static bool write_out(void *context, const char *bytes, size_t size)
{
    (void)context;
    return fwrite(bytes, 1, size, stdout) == size;
}

static bool flush_out(void *context)
{
    (void)context;
    return fflush(stdout) == 0;
}

/* Descriptor 1 stays taken, so that no file that is opened later gets what is meant for it. */
static void end_output(void *context)
{
    (void)context;
    if (freopen("/dev/null", "w", stdout) == NULL)
        log_line("cannot close the output: %s", strerror(errno));
}

static void stop_reading(void *context)
{
    ((struct plain *)context)->stop = true;
}

static atomic_bool told_to_stop;

static void note_sigterm(int signal)
{
    (void)signal;
    told_to_stop = true;
}

/* The web server times a plain CGI by itself. From here on, its SIGTERM must end the app too. */
static void set_patience(void *context, int64_t patience)
{
    (void)context;
    (void)patience;
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = note_sigterm}, NULL);
}

static long long body_length(const struct request *request)
{
    const long long length = request_content_length(request);
    const char *method = request_param(request, "REQUEST_METHOD");
    const bool may_have_one = request_param(request, "HTTP_TRANSFER_ENCODING") != NULL ||
                              (!string_is(method, "GET") && !string_is(method, "HEAD"));
    return length >= 0 || may_have_one ? length : 0;
}

static int handle(struct exchange *exchange)
{
    struct text errors = {0};
    struct config *config = last_good_load(config_path(NULL), &errors);
    const bool is_usable = config->errors.size == 0;
    if (!is_usable) {
        fputs(config->errors.bytes, stderr);
        gateway_fail(exchange, 500);
    } else {
        const struct limiter limiter = {config, store_open(&config->store, STORE_ONCE)};
        if (errors.size > 0)
            last_good_log_errors(limiter.store, errors.bytes);
        else
            last_good_save(config);
        gateway_handle(&limiter, exchange);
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
    static const struct exchange_steps steps = {read_body,    write_out, flush_out,   end_output,
                                                stop_reading, NULL,      set_patience};
    process_prepare();
    const struct request request = {.params = (const char *const *)environ};
    if (request_param(&request, "REQUEST_METHOD") == NULL) {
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
    if (request_param(&request, "RATELIMIT_PLAN") != NULL) {
        log_line("answered 403: fcgilimit.cgi does not run behind fcgilimit");
        gateway_fail(&plain.exchange, 403);
        return EX_OK;
    }
    return handle(&plain.exchange);
}
