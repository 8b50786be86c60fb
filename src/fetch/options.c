#include "fetch/options.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <sysexits.h>

#include "config/value.h"
#include "fetch/spool.h"
#include "util/file.h"
#include "util/log.h"

enum { DATA_BINARY = 1000, RATE, RETRIES, TIMEOUT, BACKOFF, MAX_BACKOFF, MAX_WAIT };

static const struct option long_options[] = {
    {"request", required_argument, nullptr, 'X'},
    {"header", required_argument, nullptr, 'H'},
    {"data", required_argument, nullptr, 'd'},
    {"data-binary", required_argument, nullptr, DATA_BINARY},
    {"output", required_argument, nullptr, 'o'},
    {"rate", required_argument, nullptr, RATE},
    {"retries", required_argument, nullptr, RETRIES},
    {"timeout", required_argument, nullptr, TIMEOUT},
    {"backoff", required_argument, nullptr, BACKOFF},
    {"max-backoff", required_argument, nullptr, MAX_BACKOFF},
    {"max-wait", required_argument, nullptr, MAX_WAIT},
    {"verbose", no_argument, nullptr, 'v'},
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, 'V'},
    {0},
};

static const struct options defaults = {
    .rate = {.amount = RATE_UNLIMITED, .window = SECOND},
    .retries = 5,
    .backoff = SECOND,
    .max_backoff = 30 * SECOND,
    .timeout = 5 * MINUTE,
    .max_wait = 15 * MINUTE,
};

static const char help[] =
    "Usage: fcgilimit-fetch [OPTION]... URL...\n\n"
    "Fetches each URL in turn, as fast as the server's rate limits allow.\n\n"
    "  -X, --request METHOD    the method (GET, or POST with -d)\n"
    "  -H, --header 'Name: v'  add a header\n"
    "  -d, --data DATA         add to the body; @FILE and @- lose their line ends\n"
    "      --data-binary DATA  the same, but files are sent as they are\n"
    "  -o, --output FILE       where a body goes: one for each URL, in order\n"
    "      --rate RATE         space the requests to each origin, as in 10/s\n"
    "      --retries N         the most retries for one URL (5)\n"
    "      --timeout TIME      the longest attempt (5min)\n"
    "      --backoff TIME      the longest first pause, which then doubles (1s)\n"
    "      --max-backoff TIME  where the doubling stops (30s)\n"
    "      --max-wait TIME     fail if a server asks for a longer wait (15min)\n"
    "  -v, --verbose           report each answer and each wait\n"
    "  -h, --help              show this\n"
    "  -V, --version           show the version\n\n"
    "See fcgilimit-fetch(1).\n";

/* As in curl, "Name;" sends an empty header and "Name:" leaves out a usual one. */
static const char *take_header(struct options *options, const char *header)
{
    const char *rest = header + token_size(header);
    if (rest == header || (*rest != ':' && strcmp(rest, ";") != 0) ||
        strpbrk(rest, "\r\n") != nullptr)
        return "expected 'Name: value', on one line";
    *ARENA_APPEND(&options->arena, &options->request.headers) = header;
    return nullptr;
}

static const char *take_rate(struct options *options, const char *text)
{
    struct allowance allowance = {};
    const char *problem = value_rate(text, &allowance);
    if (problem == nullptr && (allowance.in_bytes || allowance.rate.amount == 0))
        return "expected one request or more in a time, such as 10/s";
    options->rate = allowance.rate;
    return problem;
}

/* Returns nullptr, or what would be right. */
static const char *take_setting(struct options *options, int option, const char *value)
{
    switch (option) {
    case 'X':
        options->request.method = value;
        return *value != '\0' && value[token_size(value)] == '\0' ? nullptr
                                                                  : "expected one word, as in PUT";
    case 'H':
        return take_header(options, value);
    case 'o':
        *ARENA_APPEND(&options->arena, &options->outputs) =
            strcmp(value, "-") != 0 ? value : nullptr;
        return *value != '\0' ? nullptr : "expected a file's name";
    case 'v':
        options->verbose = true;
        return nullptr;
    case RATE:
        return take_rate(options, value);
    case RETRIES:
        return value_amount(value, &options->retries);
    case TIMEOUT:
        return value_duration(value, &options->timeout);
    case BACKOFF:
        return value_duration(value, &options->backoff);
    case MAX_BACKOFF:
        return value_duration(value, &options->max_backoff);
    default:
        return value_duration(value, &options->max_wait);
    }
}

static bool append_file(FILE *body, const char *path, const char *dropped)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    const bool copied = file != nullptr && stream_copy(file, body, dropped);
    if (file != nullptr && file != stdin)
        fclose(file);
    return copied;
}

/* Files are copied, so that a retry sends the same bytes even from a pipe. */
static int take_data(struct options *options, const char *data, const char *dropped)
{
    FILE **body = &options->request.body;
    if (*body != nullptr)
        fputc('&', *body);
    else
        *body = file_scratch();
    if (*body == nullptr || (data[0] != '@' && (fputs(data, *body) < 0 || fflush(*body) != 0)))
        return fail(EX_IOERR, "cannot keep the body in TMPDIR: %s", strerror(errno));
    if (data[0] == '@' && !append_file(*body, data + 1, dropped))
        return fail(EX_NOINPUT, "cannot send %s: %s", data + 1, strerror(errno));
    return EX_OK;
}

static int take_option(struct options *options, int option, const char *value)
{
    if (option == '?')
        return fail(EX_USAGE, "see fcgilimit-fetch --help");
    if (option == 'd' || option == DATA_BINARY)
        return take_data(options, value, option == 'd' ? "\r\n" : "");
    const char *problem = take_setting(options, option, value);
    const struct option *named = long_options;
    while (named->val != option)
        named++;
    return problem != nullptr ? fail(EX_USAGE, "--%s: %s", named->name, problem) : EX_OK;
}

/* All are checked before any is fetched. */
static int take_urls(struct options *options, char **urls)
{
    for (; *urls != nullptr; urls++) {
        struct hop *hop = ARENA_APPEND(&options->arena, &options->requests);
        *hop = options->request;
        if (hop->method == nullptr)
            hop->method = hop->body != nullptr ? "POST" : "GET";
        const char *problem = hop_aim(hop, &options->arena, *urls);
        if (problem != nullptr)
            return fail(EX_USAGE, "%s: %s", *urls, problem);
    }
    if (options->requests.count == 0)
        return fail(EX_USAGE, "no URL was given; see fcgilimit-fetch --help");
    if (options->outputs.count > options->requests.count)
        return fail(EX_USAGE, "there are more -o files than URLs");
    return EX_OK;
}

int options_read(struct options *options, int argc, char **argv)
{
    *options = defaults;
    for (int option;
         (option = getopt_long(argc, argv, "X:H:d:o:vhV", long_options, nullptr)) != -1;) {
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? help : "fcgilimit-fetch " PACKAGE_VERSION "\n", stdout);
            return fflush(stdout) == 0 ? EX_OK : EX_IOERR;
        }
        const int status = take_option(options, option, optarg);
        if (status != EX_OK)
            return status;
    }
    return take_urls(options, argv + optind);
}

void options_free(struct options *options)
{
    if (options->request.body != nullptr)
        fclose(options->request.body);
    arena_free(&options->arena);
}
