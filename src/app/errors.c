/* An app's standard error: logged up to a limit, and read for as long as anything writes it. */
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "app/driver.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/number.h"
#include "util/thread.h"

/* The first is for each request, and for all background jobs together in a minute. */
enum { LOGGED_MAX = 64 * 1024, ADOPTED_MAX = 1024 };

static struct {
    int epoll;
    atomic_int count;
} adopted = {.epoll = -1};

/* Apps log what clients send. Were our own mark among it, fail2ban would take the line for ours. */
static void spoil_mark(struct error_stream *stream, char *bytes, size_t size)
{
    static const char mark[] = "fcgilimit:";
    for (size_t i = 0; i < size; i++) {
        stream->mark_matched =
            bytes[i] == mark[stream->mark_matched] ? stream->mark_matched + 1 : bytes[i] == mark[0];
        if (stream->mark_matched == strlen(mark)) {
            bytes[i] = ';';
            stream->mark_matched = 0;
        }
    }
}

void errors_log(struct error_stream *stream, struct piece piece)
{
    const size_t size = min_size(piece.size, LOGGED_MAX - stream->logged);
    if (size == 0)
        return;
    spoil_mark(stream, piece.bytes, size);
    log_raw(piece.bytes, size);
    stream->logged += size;
    if (stream->logged == LOGGED_MAX)
        log_line("an app wrote over 64 KiB of errors at once; the rest is left out");
}

static void *read_adopted(void *unused)
{
    struct error_stream stream = {};
    int64_t minute = 0;
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(adopted.epoll, &event, 1, -1) != 1)
            continue;
        if (clock_boot() / MINUTE != minute)
            stream.logged = 0;
        minute = clock_boot() / MINUTE;
        char buffer[8192];
        const ssize_t size = read(event.data.fd, buffer, sizeof buffer);
        if (size > 0) {
            errors_log(&stream, (struct piece){buffer, (size_t)size});
            continue;
        }
        epoll_ctl(adopted.epoll, EPOLL_CTL_DEL, event.data.fd, nullptr);
        close(event.data.fd);
        adopted.count--;
    }
    return unused;
}

static void start_reading(void)
{
    pthread_t thread;
    adopted.epoll = epoll_create1(EPOLL_CLOEXEC);
    if (adopted.epoll >= 0 && thread_start(&thread, read_adopted, nullptr))
        pthread_detach(thread);
}

void errors_adopt(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_reading);
    struct epoll_event event = {EPOLLIN, {.fd = fd}};
    if (++adopted.count <= ADOPTED_MAX && epoll_ctl(adopted.epoll, EPOLL_CTL_ADD, fd, &event) == 0)
        return;
    adopted.count--;
    close(fd);
}
