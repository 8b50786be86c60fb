/*
 * A cookie earns its standing only for as much CPU time as a person could use, so one that a
 * crawler shares among its addresses gains it nothing. Time is an argument.
 */
#pragma once

#include "host/kind_table.h"

/* Takes `cost` from the cookie's allowance and from its address's. False takes nothing. */
bool allowance_take(struct allowance_table *table, uint64_t cookie, uint64_t address, int64_t cost,
                    int64_t now);
