/*
 * The smallest CGI. With the query `sleep=MS` it is a slow page that tells when it ran, with
 * `send=BYTES` a download, and with a body it reads that and tells its size.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char buffer[64 * 1024];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void sleep_page(long long ms)
{
    const double start = now();
    nanosleep(&(struct timespec){(time_t)(ms / 1000), (long)(ms % 1000 * 1000000)}, nullptr);
    printf("Content-Type: text/html\r\n\r\n%f %f\n", start, now());
}

static void send_bytes(long long left)
{
    printf("Content-Type: application/octet-stream\r\nContent-Length: %lld\r\n\r\n", left);
    for (size_t sent = 1; left > 0 && sent > 0; left -= (long long)sent)
        sent = fwrite(buffer, 1, left < (long long)sizeof buffer ? (size_t)left : sizeof buffer,
                      stdout);
}

static void count_body(long long length)
{
    long long size = 0;
    for (ssize_t got = 0; size < length && (got = read(STDIN_FILENO, buffer, sizeof buffer)) > 0;)
        size += got;
    printf("Content-Type: text/plain\r\n\r\n%lld\n", size);
}

/* The number after `prefix` in a variable, or 0. */
static long long number_in(const char *name, const char *prefix)
{
    const char *value = getenv(name);
    if (value == nullptr || strncmp(value, prefix, strlen(prefix)) != 0)
        return 0;
    return strtoll(value + strlen(prefix), nullptr, 10);
}

int main(void)
{
    long long number = 0;
    if ((number = number_in("QUERY_STRING", "sleep=")) > 0)
        sleep_page(number);
    else if ((number = number_in("QUERY_STRING", "send=")) > 0)
        send_bytes(number);
    else if ((number = number_in("CONTENT_LENGTH", "")) > 0)
        count_body(number);
    else
        fputs("Content-Type: text/plain\r\n\r\nhello\n", stdout);
    return 0;
}
