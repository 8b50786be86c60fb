#include "fetch/attempt.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/number.h"

/* Older versions of libcurl keep headers without limit. */
enum { HEAD_MAX = 256 * 1024 };

static struct moment this_moment(void)
{
    return (struct moment){clock_boot(), clock_wall()};
}

static size_t on_header(char *, size_t one, size_t size, void *context)
{
    struct attempt *attempt = context;
    attempt->answered = this_moment();
    attempt->head_size += one * size;
    return attempt->head_size <= HEAD_MAX ? size : 0;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    struct attempt *attempt = context;
    const size_t written = fwrite(bytes, one, size, attempt->spool);
    if (written < size)
        attempt->spool_error = errno;
    return written;
}

static int on_seek(void *body, curl_off_t offset, int origin)
{
    return fseeko(body, offset, origin) == 0 ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static void set_body(CURL *curl, FILE *body)
{
    fseeko(body, 0, SEEK_END);
    curl_easy_setopt(curl, CURLOPT_POST, 1L);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)ftello(body));
    curl_easy_setopt(curl, CURLOPT_READDATA, body);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, body);
    fseeko(body, 0, SEEK_SET);
}

/* Returns the headers, to be freed after the transfer. */
static struct curl_slist *set_request(CURL *curl, const struct hop *hop)
{
    struct curl_slist *headers = nullptr;
    for (size_t i = 0; i < hop->headers.count; i++)
        headers = curl_slist_append(headers, hop->headers.items[i]);
    curl_easy_setopt(curl, CURLOPT_URL, hop->url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "fcgilimit-fetch/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, hop->method);
    /* When a kept connection dies, libcurl sends the request again, whatever its method. */
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)!hop_is_repeatable(hop));
    if (strcmp(hop->method, "HEAD") == 0)
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    else if (hop->body != nullptr)
        set_body(curl, hop->body);
    return headers;
}

static void set_receiver(CURL *curl, struct attempt *attempt)
{
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, attempt);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, attempt);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, attempt->summary);
}

static bool is_transient(CURLcode code)
{
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return true;
    default:
        return false;
    }
}

static void conclude(struct attempt *attempt, CURL *curl, CURLcode code)
{
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &attempt->location);
    attempt->status = (int)status;
    attempt->is_whole = code == CURLE_OK;
    attempt->is_transient = is_transient(code);
    if (attempt->head_size == 0)
        attempt->answered = this_moment();
    if (attempt->is_whole)
        snprintf(attempt->summary, sizeof attempt->summary, "status %d", attempt->status);
    else if (attempt->head_size > HEAD_MAX)
        snprintf(attempt->summary, sizeof attempt->summary, "the headers are too long");
    else if (attempt->summary[0] == '\0')
        snprintf(attempt->summary, sizeof attempt->summary, "%s", curl_easy_strerror(code));
}

void attempt_run(struct attempt *attempt, CURL *curl, const struct hop *hop, int64_t timeout,
                 FILE *spool)
{
    *attempt = (struct attempt){.sent = this_moment(), .spool = spool};
    if (fseeko(spool, 0, SEEK_SET) != 0 || ftruncate(fileno(spool), 0) != 0) {
        attempt->spool_error = errno;
        return;
    }
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)min64(timeout, INT32_MAX));
    set_receiver(curl, attempt);
    struct curl_slist *headers = set_request(curl, hop);
    conclude(attempt, curl, curl_easy_perform(curl));
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
    curl_slist_free_all(headers);
}
