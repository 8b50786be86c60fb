#include "util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/file.h"

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t namespace_offset_us;

/* A container's boot clock can be shifted, and processes that share a store must agree on it. */
[[gnu::constructor]]
static void read_namespace_offset(void)
{
    char offsets[128];
    file_read_small("/proc/self/timens_offsets", offsets, sizeof offsets);
    char *rest = strstr(offsets, "boottime");
    if (rest == nullptr)
        return;
    namespace_offset_us = strtoll(rest + strlen("boottime"), &rest, 10) * 1000000;
    namespace_offset_us += strtoll(rest, nullptr, 10) / 1000;
}

int64_t clock_boot_us(void)
{
    return read_us(CLOCK_BOOTTIME) - namespace_offset_us;
}

int64_t clock_boot(void)
{
    return clock_boot_us() / 1000;
}

int64_t clock_wall(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

struct timespec clock_deadline(clockid_t clock, int64_t duration)
{
    const int64_t us = read_us(clock) + duration * 1000;
    return (struct timespec){.tv_sec = us / 1000000, .tv_nsec = us % 1000000 * 1000};
}

void clock_sleep(int64_t duration)
{
    struct timespec left = {.tv_sec = duration / SECOND, .tv_nsec = duration % SECOND * 1000000};
    while (duration > 0 && nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

void clock_boot_id(char id[BOOT_ID_SIZE])
{
    file_read_small("/proc/sys/kernel/random/boot_id", id, BOOT_ID_SIZE);
}
