/* What `concurrent = auto` makes of a machine. */
#include <sys/stat.h>

#include "host/spool_use.h"
#include "queue/capacity.h"
#include "support.h"
#include "util/file.h"

#define MB (INT64_C(1) << 20)

static const char *root;

static int set_up(void **)
{
    root = folder_make();
    return 0;
}

static int tear_down(void **)
{
    folder_remove(root);
    return 0;
}

static void make_folders(const char *folder)
{
    if (mkdir(folder, 0700) != 0 && file_identity(folder) == 0) {
        make_folders(path_folder(&scratch, folder));
        mkdir(folder, 0700);
    }
}

static void put(const char *name, const char *content)
{
    make_folders(path_folder(&scratch, arena_printf(&scratch, "%s/%s", root, name)));
    folder_write(root, name, content);
}

static void put_machine(const char *cgroups)
{
    put("proc/meminfo", "MemTotal:  8388608 kB\nMemFree:  1024 kB\nMemAvailable:  4194304 kB\n");
    put("proc/pressure/io", "some avg10=0.00 total=77\nfull avg10=0.00 total=5\n");
    put("proc/self/cgroup", cgroups);
}

TEST(every_ancestor_of_a_version_2_cgroup_binds)
{
    put_machine("0::/site.slice/web.service\n");
    put("sys/fs/cgroup/site.slice/web.service/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/site.slice/web.service/memory.max", "max\n");
    struct machine machine = machine_read(root);
    assert_true(!machine.has_cpu_quota && machine.memory_free == 4096 * MB);
    assert_int_equal(machine.disk_stall_us, 77);

    put("sys/fs/cgroup/site.slice/cpu.max", "50000 100000\n");
    put("sys/fs/cgroup/site.slice/memory.max", "1000\n");
    put("sys/fs/cgroup/site.slice/memory.current", "900\n");
    put("sys/fs/cgroup/site.slice/memory.stat", "anon 1\ninactive_file 200\nactive_file 30\n");
    machine = machine_read(root);
    assert_true(machine.has_cpu_quota && machine.cores == 1);
    assert_true(machine.memory == 1000 && machine.memory_free == 330);
}

/* Without a cgroup namespace, a container has only its own cgroup, as the top one. */
TEST(version_1_in_a_container)
{
    put_machine("5:cpuset:/x\n4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n0::/\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "30000\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "400\n");
    const struct machine machine = machine_read(root);
    assert_true(machine.has_cpu_quota && machine.cores == 1 && machine.memory_free == 600);
}

TEST(idle_cores_count_unless_there_is_a_quota_or_pressure)
{
    struct capacity capacity = {};
    struct machine machine = {.cores = 2};
    capacity_update(&capacity, &machine, 0, 1000);
    assert_int_equal(capacity_spare(&capacity, 1), 4);
    assert_int_equal(capacity_spare(&capacity, 5), 0);
    assert_true(capacity_excuses(&capacity, 5, 0) && !capacity_excuses(&capacity, 50, 0));
    machine.memory_stall_us += 20000;
    capacity_update(&capacity, &machine, 0, 1100);
    assert_int_equal(capacity_spare(&capacity, 1), 0);
    assert_true(!capacity_excuses(&capacity, 1, 0) && capacity_excuses(&capacity, 50, SECOND));
    capacity_update(&capacity, &machine, 0, 1200);
    assert_int_equal(capacity_spare(&capacity, 1), 4);
    machine.has_cpu_quota = true;
    capacity_update(&capacity, &machine, 0, 1300);
    assert_true(capacity_spare(&capacity, 1) == 0 && capacity_excuses(&capacity, 50, 0));
}

/* Programs grow to their size at any pace, and the machine is read only now and then. */
TEST(programs_that_are_let_in_always_fit_and_fill_the_memory)
{
    enum { MOST = 64 };
    random_seed(1);
    for (int round = 0; round < 200; round++) {
        const int64_t memory = random_between(300, 2000) * MB;
        const int64_t size = random_between(30, 250) * MB;
        struct capacity capacity = {};
        int64_t grown[MOST] = {};
        int64_t running = 0;
        int64_t most_running = 0;
        for (int64_t now = 1; now < 2000; now++) {
            int64_t used = 0;
            for (int64_t i = 0; i < running; i++)
                used += grown[i] = min64(grown[i] + random_between(0, size / 20), size);
            assert_true(used <= memory);
            if (now % CAPACITY_INTERVAL == 1)
                capacity_update(&capacity,
                                &(struct machine){.memory = memory, .memory_free = memory - used},
                                running * size, now);
            while (size <= capacity_memory_left(&capacity, running * size))
                grown[running++] = 0;
            most_running = max64(most_running, running);
            if (running > 0 && random_between(0, 30) == 0)
                grown[0] = grown[--running];
        }
        assert_int_equal(most_running, (memory - memory / 10) / size);
    }
}

TEST(a_size_is_kept_until_smaller_runs_wear_it_down)
{
    struct capacity capacity = {};
    capacity_learn_size(&capacity, 7, 400 * MB, 0);
    for (uint64_t other = 100; other < 1000; other++)
        capacity_learn_size(&capacity, other, 3 * MB, 0);
    capacity_learn_size(&capacity, 7, 1, MINUTE);
    assert_int_equal(capacity_size(&capacity, 7), 400 * MB);
    capacity_learn_size(&capacity, 7, 1, DAY);
    capacity_learn_size(&capacity, 7, 1, DAY + 1);
    assert_int_equal(capacity_size(&capacity, 7), 200 * MB);
    assert_int_equal(capacity_size(&capacity, 8), 2 * MB);
}

TEST(of_two_uploads_that_do_not_both_fit_one_is_kept)
{
    struct spool_use *use = alloc_zeroed(1, sizeof *use);
    const struct member self = {.fd = -1, .token = 1};
    const struct spool_wish wish = {.more = MB, .limit = 40 * MB, .disk_free = NUMBER_HUGE};
    struct spool_share *shares[2] = {};
    for (int step = 0; step < 20; step++)
        assert_true(spool_use_grow(use, &self, &wish, &shares[step % 2]));
    assert_false(spool_use_grow(use, &self, &wish, &shares[0]));
    assert_true(spool_use_grow(use, &self, &wish, &shares[1]));
    assert_int_equal(spool_use_total(use), 11 * MB);
    free(use);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_ancestor_of_a_version_2_cgroup_binds),
        FIXTURE_TEST(version_1_in_a_container),
        cmocka_unit_test(idle_cores_count_unless_there_is_a_quota_or_pressure),
        cmocka_unit_test(programs_that_are_let_in_always_fit_and_fill_the_memory),
        cmocka_unit_test(a_size_is_kept_until_smaller_runs_wear_it_down),
        cmocka_unit_test(of_two_uploads_that_do_not_both_fit_one_is_kept),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
