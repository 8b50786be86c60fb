/* The lines of a log file, plain or gzipped. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { LOG_LINE_MAX = 128 * 1024 };

/* "-" is standard input. nullptr sets errno. */
struct log_reader *log_reader_open(const char *path);
/* The next line, valid until the next call. If `*size` is over LOG_LINE_MAX, its text is lost. */
char *log_reader_line(struct log_reader *reader, size_t *size);
/* Why the lines ended before the file did, or nullptr. */
const char *log_reader_problem(const struct log_reader *reader);
/* How much of the file has been read, in its bytes on disk. */
int64_t log_reader_offset(const struct log_reader *reader);
void log_reader_close(struct log_reader *reader);
