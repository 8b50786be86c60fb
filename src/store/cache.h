/*
 * Copies of records, each with a stamp that tells whether it still holds. With SQLite they let
 * a repeated refusal be decided with no lock and no I/O, by the same code from the same bytes.
 */
#pragma once

#include "store/row.h"

struct cache;

struct cache *cache_new(void);
void cache_free(struct cache *cache);
/* Also keeps the fact that a row is not stored. It may forget anything. */
void cache_keep(struct cache *cache, const struct row *row, uint64_t stamp);
/* False unless it has `row->id` with that stamp. */
bool cache_find(struct cache *cache, struct row *row, uint64_t stamp);
