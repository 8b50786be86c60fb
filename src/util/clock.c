#include "util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_boot_us(void)
{
    return read_us(CLOCK_BOOTTIME);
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
    memset(id, 0, BOOT_ID_SIZE);
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    if (read(fd, id, BOOT_ID_SIZE - 1) < 0)
        id[0] = '\0';
    close(fd);
}
