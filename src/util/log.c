#include "util/log.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { HELD_MAX = 16 * 1024 };

static const char *program = "fcgilimit";
static thread_local const struct log_sink *attached;
static thread_local struct text *copied;

static struct {
    bool enabled;
    atomic_bool any;
    pthread_mutex_t lock;
    struct text lines;
} held = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void hold(const char *bytes, size_t size)
{
    pthread_mutex_lock(&held.lock);
    if (held.lines.size < HELD_MAX)
        text_add(&held.lines, bytes, size);
    held.any = true;
    pthread_mutex_unlock(&held.lock);
}

void log_raw(const char *bytes, size_t size)
{
    if (attached != nullptr)
        attached->write(attached->context, bytes, size);
    else if (held.enabled)
        hold(bytes, size);
    else
        fwrite(bytes, 1, size, stderr);
}

int fail(int status, const char *format, ...)
{
    struct text message = {};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    struct text line = {};
    text_printf(&line, "%s: ", program);
    text_printable(&line, message.bytes, "");
    text_put(&line, "\n");
    log_raw(line.bytes, line.size);
    if (copied != nullptr)
        text_put(copied, line.bytes);
    text_free(&line);
    text_free(&message);
    return status;
}

void log_set_name(const char *name)
{
    program = name;
}

void log_attach(const struct log_sink *sink)
{
    attached = sink;
    if (sink == nullptr || !held.any)
        return;
    pthread_mutex_lock(&held.lock);
    struct text lines = held.lines;
    held.lines = (struct text){};
    held.any = false;
    pthread_mutex_unlock(&held.lock);
    log_raw(text_string(&lines), lines.size);
    text_free(&lines);
}

void log_copy_to(struct text *copy)
{
    copied = copy;
}

void log_hold_for_requests(void)
{
    held.enabled = true;
}
