#include "queue/machine.h"

#include <dirent.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/file.h"
#include "util/number.h"

enum { FILE_SIZE_MAX = 64 * 1024, NO_NUMBER = -1 };

/* "" if it cannot be read. */
static char *read_file(struct arena *arena, const char *folder, const char *name)
{
    struct text content = {};
    file_read(arena_printf(arena, "%s/%s", folder, name), FILE_SIZE_MAX, &content);
    return text_keep(&content, arena);
}

/* "max" and -1 are the kernel's words for no limit, and both give NO_NUMBER. */
static int64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    char *end = nullptr;
    const int64_t number = found != nullptr ? strtoll(found + strlen(label), &end, 10) : NO_NUMBER;
    return found != nullptr && end != found + strlen(label) ? min64(number, NUMBER_HUGE)
                                                            : NO_NUMBER;
}

static int64_t read_number(struct arena *arena, const char *folder, const char *name)
{
    return number_after(read_file(arena, folder, name), "");
}

static void apply_quota(struct machine *machine, int64_t quota, int64_t period)
{
    if (quota > 0 && period > 0 && quota / period < machine->cores) {
        machine->cores = divide_up(quota, period);
        machine->has_cpu_quota = true;
    }
}

/* The cache counts as used, so what the kernel would drop of it is added back. */
static void apply_cap(struct machine *machine, struct arena *arena, const char *folder,
                      const char *cap_file, bool is_version_1)
{
    const int64_t cap = read_number(arena, folder, cap_file);
    if (cap < 0 || cap == NUMBER_HUGE)
        return;
    const int64_t used =
        read_number(arena, folder, is_version_1 ? "memory.usage_in_bytes" : "memory.current");
    const char *parts = read_file(arena, folder, "memory.stat");
    const int64_t cache =
        number_after(parts, is_version_1 ? "\ntotal_inactive_file" : "\ninactive_file") +
        number_after(parts, is_version_1 ? "\ntotal_active_file" : "\nactive_file");
    machine->memory = min64(machine->memory, cap);
    machine->memory_free = min64(machine->memory_free, max64(cap - used + max64(cache, 0), 0));
}

static void apply_cgroup(struct machine *machine, struct arena *arena, const char *folder,
                         const char *controller)
{
    if (*controller == '\0') {
        const char *quota = read_file(arena, folder, "cpu.max");
        apply_quota(machine, number_after(quota, ""), number_after(quota, " "));
        apply_cap(machine, arena, folder, "memory.max", false);
        apply_cap(machine, arena, folder, "memory.high", false);
    } else if (strcmp(controller, "memory") == 0) {
        apply_cap(machine, arena, folder, "memory.limit_in_bytes", true);
    } else {
        apply_quota(machine, read_number(arena, folder, "cpu.cfs_quota_us"),
                    read_number(arena, folder, "cpu.cfs_period_us"));
    }
}

/* Each line is NUMBER:CONTROLLERS:PATH. Version 2 names no controller. Every ancestor binds. */
static void apply_cgroups(struct machine *machine, struct arena *arena, const char *root)
{
    char *lines = read_file(arena, root, "proc/self/cgroup");
    for (char *path; (path = strsep(&lines, "\n")) != nullptr;) {
        strsep(&path, ":");
        const char *controller = strsep(&path, ":");
        if (path == nullptr || *path != '/' ||
            (*controller != '\0' && strcmp(controller, "memory") != 0 &&
             strcmp(controller, "cpu") != 0 && string_after(controller, "cpu,") == nullptr))
            continue;
        for (bool is_top = false; !is_top; path = path_folder(arena, path)) {
            is_top = strcmp(path, "/") == 0;
            apply_cgroup(machine, arena,
                         arena_printf(arena, "%s/sys/fs/cgroup/%s%s", root, controller, path),
                         controller);
        }
    }
}

struct machine machine_read(const char *root)
{
    struct arena arena = {};
    cpu_set_t allowed;
    const char *memory = read_file(&arena, root, "proc/meminfo");
    const int64_t total = number_after(memory, "MemTotal:");
    struct machine machine = {
        .cores =
            sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE,
        .memory = total > 0 ? 1024 * total : NUMBER_HUGE,
        .memory_free = total > 0 ? 1024 * number_after(memory, "MemAvailable:") : NUMBER_HUGE,
        .memory_stall_us = number_after(read_file(&arena, root, "proc/pressure/memory"), "total="),
        .disk_stall_us = number_after(read_file(&arena, root, "proc/pressure/io"), "total="),
    };
    apply_cgroups(&machine, &arena, root);
    arena_free(&arena);
    return machine;
}

int64_t machine_runnable(void)
{
    char load[128];
    file_read_small("/proc/loadavg", load, sizeof load);
    const char *slash = strchr(load, '/');
    const char *space = slash != nullptr ? memrchr(load, ' ', (size_t)(slash - load)) : nullptr;
    return space != nullptr ? number_after(space, "") : NUMBER_HUGE;
}

uint64_t machine_pid_namespace(void)
{
    return file_identity("/proc/self/ns/pid");
}

/* R while it runs, D while it waits for the disk, and NUL if it has gone. */
static char state_of(pid_t process)
{
    char path[sizeof "/proc/-2147483648/stat"];
    char facts[128];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
    file_read_small(path, facts, sizeof facts);
    const char *end_of_name = strrchr(facts, ')');
    return end_of_name != nullptr && end_of_name[1] != '\0' ? end_of_name[2] : (char)0;
}

static bool sleeps(pid_t process)
{
    const char state = state_of(process);
    return state != 'R' && state != 'D' && state != '\0';
}

/* Nothing lists a group's members, but asking each process for its group is quick. */
bool machine_group_sleeps(pid_t group)
{
    DIR *processes = sleeps(group) ? opendir("/proc") : nullptr;
    bool all_sleep = processes != nullptr;
    for (const struct dirent *entry; all_sleep && (entry = readdir(processes)) != nullptr;) {
        const pid_t process = (pid_t)number_after(entry->d_name, "");
        all_sleep = process <= 0 || getpgid(process) != group || sleeps(process);
    }
    if (processes != nullptr)
        closedir(processes);
    return all_sleep;
}

/* If a setuid program refuses, it only runs as the others do. */
void machine_demote_group(pid_t group)
{
    enum { NICEST = 19 };
    sched_setscheduler(group, SCHED_IDLE, &(struct sched_param){}); /* others need not even wait */
    setpriority(PRIO_PGRP, (id_t)group, NICEST); /* for what it has started already */
}
