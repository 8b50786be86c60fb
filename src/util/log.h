/*
 * The error log. A thread that is serving a request logs through that request, which is how a
 * line reaches the web server's own log. Any other thread logs to standard error.
 */
#pragma once

#include "util/text.h"

struct log_sink {
    void (*write)(void *context, const char *bytes, size_t size);
    void *context;
};

/* Writes "fcgilimit: " and one line, in which control characters are escaped. Returns `status`. */
[[gnu::format(printf, 2, 3)]]
int fail(int status, const char *format, ...);
/* The same line, where nothing has to be returned. */
#define log_line(...) ((void)fail(0, __VA_ARGS__))
/* For a program that is not called fcgilimit. */
void log_set_name(const char *name);
/* Writes an app's own error output as it is. */
void log_raw(const char *bytes, size_t size);
/* Sends this thread's lines to `sink`, or with nullptr to standard error again. */
void log_attach(const struct log_sink *sink);
/* Also appends this thread's lines to `copy`, until it is called with nullptr. */
void log_copy_to(struct text *copy);
/* Where standard error leads nowhere, keeps its lines for the next request to deliver. */
void log_hold_for_requests(void);
