/* Records in this process's memory: for `replay`, and for when not even the host's table works. */
#pragma once

#include "store/txn.h"

/* Goes by `*clock` if that is not nullptr. */
struct memory *memory_open(int64_t max_clients, const struct moment *clock);
void memory_run(struct memory *memory, job_function *job, void *context);
void memory_close(struct memory *memory);
