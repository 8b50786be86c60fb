/* The order of the queue: who runs next, and who goes when there are too many. */
#pragma once

#include "queue/room.h"

bool order_runs_before(const struct room *room, const struct seat *a, const struct seat *b);
/* The flows' lengths must have been counted. */
bool order_goes_before(const struct room *room, const struct seat *a, const struct seat *b);
