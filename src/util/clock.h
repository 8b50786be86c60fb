/* The clocks. Every time and duration in the program is in milliseconds, unless its name says. */
#pragma once

#include <stdint.h>
#include <time.h>

constexpr int64_t SECOND = 1000;
constexpr int64_t MINUTE = 60 * SECOND;
constexpr int64_t HOUR = 60 * MINUTE;
constexpr int64_t DAY = 24 * HOUR;
constexpr int64_t WEEK = 7 * DAY;

/* Since boot, suspension included. Nobody can set it, and every container reads the same. */
int64_t clock_boot(void);
int64_t clock_boot_us(void);
/* Since the Unix epoch. It may be set to anything at any time. */
int64_t clock_wall(void);
/* What `clock` will read after `duration`, for the timed waits of POSIX. */
struct timespec clock_deadline(clockid_t clock, int64_t duration);
void clock_sleep(int64_t duration);

enum { BOOT_ID_SIZE = 37 };

/* Tells one run of the boot clock from the next. */
void clock_boot_id(char id[BOOT_ID_SIZE]);
