/* A copy of a store that is in use. The copy is a store itself, under the usual two names. */
#pragma once

#include "host/store_paths.h"

/* Returns nullptr, or what went wrong. An older backup is replaced only by a whole new one. */
const char *backup_store(struct arena *arena, const struct store_paths *from,
                         const struct store_paths *to);
