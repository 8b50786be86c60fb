/* What `concurrent = auto` comes to. Nothing here does I/O or reads a clock. */
#pragma once

#include "host/seats.h"
#include "queue/machine.h"

/* The machine is read at most this often. */
enum { CAPACITY_INTERVAL = 50 };

/* The bytes for a small script, with our thread and the kernel's own share. */
constexpr int64_t SIZE_LEAST = 2 << 20;

/* Takes in a reading, made while programs that need `promised` bytes were running. */
void capacity_update(struct capacity *capacity, const struct machine *machine, int64_t promised,
                     int64_t now);
/* How many programs may always work at once. */
int64_t capacity_slots(const struct capacity *capacity);
/* How many more may start beside those, while `runnable` tasks want a core. */
int64_t capacity_spare(const struct capacity *capacity, int64_t runnable);
/* Whether a program that has slept for this long gives its slot back. */
bool capacity_excuses(const struct capacity *capacity, int64_t runnable, int64_t age);
/* The bytes that are left for new programs. It may be negative. */
int64_t capacity_memory_left(const struct capacity *capacity, int64_t promised);

/* The bytes that a run of this program is expected to need. */
int64_t capacity_size(const struct capacity *capacity, uint64_t program);
void capacity_learn_size(struct capacity *capacity, uint64_t program, int64_t size, int64_t now);
