/* The lists of clients and of bans, as both the commands and the dashboard show them. */
#pragma once

#include "limiter/ban.h"
#include "report/table.h"
#include "util/json.h"

struct table top_table(const struct limiter *limiter, struct arena *arena, enum top_name which);
void top_json(const struct limiter *limiter, struct arena *arena, enum top_name which,
              struct json *json, const char *name);
/* The first `most` of each kind. */
struct table bans_table(const struct limiter *limiter, struct arena *arena,
                        const struct manual_bans *manual, const struct automatic_bans *automatic,
                        size_t most);
