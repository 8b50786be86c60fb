/* The lists of clients and of bans, as both the commands and the dashboard show them. */
#pragma once

#include "limiter/ban.h"
#include "report/table.h"

struct table top_table(const struct limiter *limiter, struct arena *arena, struct top_list list,
                       const char *counted);
/* The first `most` of each kind. */
struct table bans_table(const struct limiter *limiter, struct arena *arena,
                        const struct manual_bans *manual, const struct automatic_bans *automatic,
                        size_t most);
