/* What the kernel says of this machine, as far as this process may use it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct machine {
    int64_t cores;
    bool has_cpu_quota;  /* so that idle cores are not ours to use */
    int64_t memory;      /* in bytes: all of it, or a cgroup's cap */
    int64_t memory_free; /* counting the cache that can be dropped */
    /* For how long some task has been stalled, in microseconds since boot. */
    int64_t memory_stall_us;
    int64_t disk_stall_us;
};

/* `root` is "" but in tests. */
struct machine machine_read(const char *root);
/* How many tasks want a core at this instant, the caller included. */
int64_t machine_runnable(void);
/* Process ids mean the same only to processes for which this is the same. */
uint64_t machine_pid_namespace(void);
/* Whether every process of the group waits, for something other than a core or the disk. */
bool machine_group_sleeps(pid_t group);
/* Leaves the group only the CPU time that nobody else wants. */
void machine_demote_group(pid_t group);
