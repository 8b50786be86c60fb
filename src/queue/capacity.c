#include "queue/capacity.h"

#include "util/clock.h"
#include "util/number.h"

static constexpr int64_t MEGABYTE = INT64_C(1) << 20;
/* What one large page needed is expected of the program's others for a good while. */
static constexpr int64_t SIZE_HALF_LIFE = 10 * MINUTE;
/* A tenth of the memory is left alone, for the cache and for all else, but no more than this. */
static constexpr int64_t MEMORY_KEPT_MAX = 512 * MEGABYTE;

enum {
    /* With one for each core, the cores would idle whenever a program waits for a moment. */
    SLOTS_PER_CORE = 2,
    /* The share of the time in which something is stalled, above which the machine is pressed. */
    MEMORY_STALL_PERCENT = 10,
    DISK_STALL_PERCENT = 50,
    /* On a machine this busy, a sleeper is probably waiting for a database that is not. */
    SWAMPED_PER_SLOT = 3,
    SWAMPED_SLEEP = 1000,
};

static bool stalls(int64_t stall_us, int64_t elapsed, int64_t percent)
{
    return stall_us / 10 > elapsed * percent;
}

void capacity_update(struct capacity *capacity, const struct machine *machine, int64_t promised,
                     int64_t now)
{
    const int64_t elapsed = now - capacity->read_at;
    const bool follows_on = capacity->read_at != 0 && elapsed >= 0 && elapsed < SECOND;
    capacity->is_pressed =
        follows_on &&
        (stalls(machine->memory_stall_us - capacity->memory_stall_us, elapsed,
                MEMORY_STALL_PERCENT) ||
         stalls(machine->disk_stall_us - capacity->disk_stall_us, elapsed, DISK_STALL_PERCENT));
    capacity->memory_stall_us = machine->memory_stall_us;
    capacity->disk_stall_us = machine->disk_stall_us;
    capacity->cores = machine->cores;
    capacity->has_cpu_quota = machine->has_cpu_quota;
    capacity->read_at = now;

    /*
     * Our programs have taken somewhere between none and all of what they were promised. So what
     * would be free without them lies between these two, and the estimate moves only if it must.
     */
    const int64_t least = machine->memory_free - min64(machine->memory / 10, MEMORY_KEPT_MAX);
    const int64_t most = least + promised;
    capacity->memory_free = least;
    capacity->memory_for_us = min64(max64(capacity->memory_for_us, least), most);
}

int64_t capacity_slots(const struct capacity *capacity)
{
    return SLOTS_PER_CORE * min64(max64(capacity->cores, 1), SEATS_MAX);
}

int64_t capacity_spare(const struct capacity *capacity, int64_t runnable)
{
    if (capacity->has_cpu_quota || capacity->is_pressed)
        return 0;
    return max64(capacity_slots(capacity) - (runnable - 1), 0);
}

bool capacity_excuses(const struct capacity *capacity, int64_t runnable, int64_t age)
{
    /* Under a quota, the other tasks are mostly other people's. */
    const bool is_swamped =
        !capacity->has_cpu_quota && runnable > SWAMPED_PER_SLOT * capacity_slots(capacity);
    return age >= SWAMPED_SLEEP || !(is_swamped || capacity->is_pressed);
}

int64_t capacity_memory_left(const struct capacity *capacity, int64_t promised)
{
    return min64(capacity->memory_for_us - promised, capacity->memory_free);
}

/* The program's own entry, or else the one that matters least. */
static size_t entry_of(const struct capacity *capacity, uint64_t program)
{
    size_t smallest = 0;
    for (size_t i = 0; i < PROGRAM_SIZES; i++) {
        if (capacity->sizes[i].program == program)
            return i;
        if (capacity->sizes[i].size < capacity->sizes[smallest].size)
            smallest = i;
    }
    return smallest;
}

int64_t capacity_size(const struct capacity *capacity, uint64_t program)
{
    const struct program_size *seen = &capacity->sizes[entry_of(capacity, program)];
    return max64(seen->program == program ? seen->size : 0, SIZE_LEAST);
}

/* Only smaller runs shrink it, so a program that runs once a night is still known. */
void capacity_learn_size(struct capacity *capacity, uint64_t program, int64_t size, int64_t now)
{
    struct program_size *seen = &capacity->sizes[entry_of(capacity, program)];
    if (size >= seen->size)
        *seen = (struct program_size){program, size, now};
    else if (seen->program == program && (uint64_t)now - (uint64_t)seen->since > SIZE_HALF_LIFE)
        *seen = (struct program_size){program, max64(size, seen->size / 2), now};
}
