/*
 * The table is a ring of 64-bit words. An entry is never changed: a new version of a record is a
 * new entry at the head, and the oldest leave at the tail. A position counts words from 1 for
 * ever, so it also tells an entry's age.
 *
 *     tail <= indexed <= head     entries from tail to head exist; those before indexed can be
 * found changed <= head             where the last change ends committed <= head           the
 * changes before it are in SQLite
 *
 * An entry is its id, its expiry, its shape, the position of the next older entry in its hash
 * chain, and then the record's bytes. A chain ends at any position before the tail.
 *
 * Writers hold the lock. A transaction happens in one store, the one that moves `head` past its
 * entries, and whoever takes the lock next finishes indexing them if the writer died.
 *
 * Readers take no lock. The tail moves before its words are used again, so what was read at a
 * position that is still not before the tail was read whole.
 *
 * An uncommitted change is pinned: when the tail reaches it, it is copied to the head.
 */
#include "host/table.h"

#include <assert.h>
#include <string.h>

#include "util/number.h"

enum { WORD_ID, WORD_EXPIRES, WORD_SHAPE, WORD_OLDER, WORD_BYTES };

/* A shape is the family in the high half, these flags, and the record's size in the low 16 bits. */
enum { IS_STORED = 1 << 16, IS_CHANGE = 1 << 17, FAMILY_SHIFT = 32 };

enum {
    ENTRY_WORDS_MAX = WORD_BYTES + RECORD_MAX / 8,
    /* Past the first, new clients share overflow buckets. Past the second, the oldest are lost. */
    CROWDED_WORDS = TABLE_WORDS / 2,
    PINNED_WORDS_MAX = TABLE_WORDS / 4 * 3,
    NOWHERE = 0,
};

static_assert(RECORD_MAX % 8 == 0, "a record is copied in whole words");
static_assert(PINNED_WORDS_MAX + (TABLE_ROWS_AT_ONCE_MAX + 2) * ENTRY_WORDS_MAX < TABLE_WORDS,
              "making room must come to an end");

static uint64_t word(const struct record_table *table, uint64_t position)
{
    return atomic_load_explicit(&table->ring[position % TABLE_WORDS], memory_order_acquire);
}

static void set_word(struct record_table *table, uint64_t position, uint64_t value)
{
    atomic_store_explicit(&table->ring[position % TABLE_WORDS], value, memory_order_release);
}

static uint16_t size_in(uint64_t shape)
{
    return (uint16_t)min64((uint16_t)shape, RECORD_MAX);
}

static uint32_t words_for(uint16_t size)
{
    return WORD_BYTES + (size + 7U) / 8;
}

static uint32_t words_at(const struct record_table *table, uint64_t entry)
{
    return words_for(size_in(word(table, entry + WORD_SHAPE)));
}

/* The position of the newest entry with this id. */
static uint64_t find(const struct record_table *table, uint64_t id)
{
    uint64_t entry = table->chains[id % TABLE_CHAINS];
    while (entry >= table->tail) {
        const bool matches = word(table, entry + WORD_ID) == id;
        const uint64_t older = word(table, entry + WORD_OLDER);
        if (matches || older >= entry)
            return matches && entry >= table->tail ? entry : NOWHERE;
        entry = older;
    }
    return NOWHERE;
}

/* Returns the entry's shape. The caller checks that the tail has not passed it meanwhile. */
static uint64_t read_entry(const struct record_table *table, uint64_t entry, struct row *row)
{
    const uint64_t shape = word(table, entry + WORD_SHAPE);
    row->id = word(table, entry + WORD_ID);
    row->stored = shape & IS_STORED;
    row->record.expires = (int64_t)word(table, entry + WORD_EXPIRES);
    row->record.size = size_in(shape);
    for (size_t i = 0; 8 * i < row->record.size; i++) {
        const uint64_t bytes = word(table, entry + WORD_BYTES + i);
        memcpy(row->record.bytes + 8 * i, &bytes, 8);
    }
    return shape;
}

/* Returns where it ends. */
static uint64_t write_entry(struct record_table *table, uint64_t entry, const struct row *row,
                            uint64_t flags)
{
    const uint16_t size = row->record.size;
    assert(size <= RECORD_MAX);
    set_word(table, entry + WORD_ID, row->id);
    set_word(table, entry + WORD_EXPIRES, (uint64_t)row->record.expires);
    set_word(table, entry + WORD_SHAPE, (uint64_t)row->family << FAMILY_SHIFT | flags | size);
    for (size_t i = 0; 8 * i < size; i++) {
        uint64_t bytes = 0;
        memcpy(&bytes, row->record.bytes + 8 * i, 8);
        set_word(table, entry + WORD_BYTES + i, bytes);
    }
    return entry + words_for(size);
}

bool table_get(const struct record_table *table, struct row *row)
{
    const uint64_t id = row->id;
    for (;;) {
        const uint64_t newest = table->chains[id % TABLE_CHAINS];
        const uint64_t entry = find(table, id);
        if (entry != NOWHERE)
            read_entry(table, entry, row);
        row->id = id;
        if (entry != NOWHERE && entry >= table->tail)
            return true;
        if (table->chains[id % TABLE_CHAINS] == newest) /* or it may just have been copied */
            return false;
    }
}

bool table_is_unchanged(const struct record_table *table, uint64_t id, uint64_t since)
{
    return (table->chains[id % TABLE_CHAINS] < since || find(table, id) < since) &&
           table->tail <= since;
}

bool table_has_changes(const struct record_table *table)
{
    return table->committed < table->changed;
}

bool table_is_crowded(const struct record_table *table)
{
    return table->pinned_words > CROWDED_WORDS && table_has_changes(table);
}

struct table_walk table_walk(const struct record_table *table)
{
    return (struct table_walk){table, table->committed, table->indexed};
}

bool table_next_change(struct table_walk *walk, struct row *row)
{
    const struct record_table *table = walk->table;
    while (walk->next < walk->end) {
        const uint64_t entry = walk->next;
        const uint64_t shape = read_entry(table, entry, row);
        const uint64_t newest = shape & IS_CHANGE ? find(table, row->id) : NOWHERE;
        const uint64_t tail = table->tail;
        if (entry < tail || walk->end - entry > TABLE_WORDS) {
            /* What was pinned there has been copied to the head. */
            *walk = (struct table_walk){table, tail, table->indexed};
            if (walk->end - tail > TABLE_WORDS && table->tail == tail)
                return false;
            continue;
        }
        walk->next += words_for(row->record.size);
        row->family = (uint32_t)(shape >> FAMILY_SHIFT);
        if (newest == entry || newest >= walk->end)
            return true;
    }
    return false;
}

static bool is_uncommitted(const struct record_table *table, uint64_t entry)
{
    return entry != NOWHERE && entry >= table->committed &&
           (word(table, entry + WORD_SHAPE) & IS_CHANGE);
}

static void index_entry(struct record_table *table, uint64_t entry)
{
    const uint64_t id = word(table, entry + WORD_ID);
    _Atomic uint64_t *chain = &table->chains[id % TABLE_CHAINS];
    uint64_t older = *chain;
    if (older >= entry)
        return;
    const uint64_t replaced = find(table, id);
    if (is_uncommitted(table, replaced))
        table->pinned_words -= words_at(table, replaced);
    if (is_uncommitted(table, entry)) {
        table->pinned_words += words_at(table, entry);
        table->changed = entry + words_at(table, entry);
    }
    /* The versions of a busy record must not lengthen the chain for the others in it. */
    if (older == replaced && older != NOWHERE)
        older = word(table, older + WORD_OLDER);
    set_word(table, entry + WORD_OLDER, older);
    *chain = entry;
}

static void advance_head(struct record_table *table, uint64_t head)
{
    table->head = head;
    for (uint64_t entry = table->indexed; entry < head; entry += words_at(table, entry))
        index_entry(table, entry);
    table->indexed = head;
}

static void pass_oldest(struct record_table *table, int64_t now)
{
    const uint64_t entry = table->tail;
    const uint32_t words = words_at(table, entry);
    if (is_uncommitted(table, entry) && find(table, word(table, entry + WORD_ID)) == entry) {
        struct row row;
        row.family = (uint32_t)(read_entry(table, entry, &row) >> FAMILY_SHIFT);
        if (row.record.expires > now && table->pinned_words <= PINNED_WORDS_MAX)
            advance_head(table, write_entry(table, table->head, &row, IS_STORED | IS_CHANGE));
        else
            table->pinned_words -= words;
    }
    table->tail = entry + words;
}

/* Leaves room for one entry more than is asked for, so that the oldest can always be copied. */
static void make_room(struct record_table *table, uint64_t words, int64_t now)
{
    /* A commit unpins entries without counting them. */
    const int64_t at_most = max64((int64_t)(table->changed - table->committed), 0);
    if (table->pinned_words > at_most || table->pinned_words < 0)
        table->pinned_words = at_most;
    const uint64_t lap_end = table->head;
    while (table->head + words + ENTRY_WORDS_MAX > table->tail + TABLE_WORDS)
        pass_oldest(table, table->tail < lap_end ? now : INT64_MAX);
}

uint64_t table_change(struct record_table *table, const struct row *rows, size_t count, int64_t now)
{
    assert(count <= TABLE_ROWS_AT_ONCE_MAX);
    uint64_t words = 0;
    for (size_t i = 0; i < count; i++)
        words += words_for(rows[i].record.size);
    make_room(table, words, now);
    uint64_t end = table->head;
    for (size_t i = 0; i < count; i++)
        end = write_entry(table, end, &rows[i], IS_STORED | IS_CHANGE);
    advance_head(table, end);
    return end;
}

void table_cache(struct record_table *table, const struct row *row, int64_t now)
{
    make_room(table, words_for(row->record.size), now);
    advance_head(table, write_entry(table, table->head, row, row->stored ? IS_STORED : 0));
}

void table_forget_committed(struct record_table *table)
{
    const uint64_t first_kept = table_has_changes(table) ? table->committed : table->head;
    if (first_kept > table->tail)
        table->tail = first_kept;
}

void table_start(struct record_table *table)
{
    table->tail = table->indexed = table->head = table->changed = table->committed = 1;
    table->pinned_words = 0;
}

void table_clear(struct record_table *table)
{
    for (size_t i = 0; i < TABLE_CHAINS; i++)
        table->chains[i] = NOWHERE;
    table_start(table);
}

/* Somebody may have written over the file. */
static bool is_sound(const struct record_table *table)
{
    const uint64_t head = table->head;
    return table->tail != NOWHERE && table->tail <= table->indexed && table->indexed <= head &&
           head - table->tail <= TABLE_WORDS && table->committed <= head && head < NUMBER_HUGE;
}

bool table_lock(struct record_table *table, const struct member *self, int64_t patience)
{
    if (!lock_take(&table->lock, self, patience))
        return false;
    if (!is_sound(table))
        table_clear(table);
    if (table->indexed != table->head)
        advance_head(table, table->head);
    return true;
}

void table_unlock(struct record_table *table)
{
    lock_release(&table->lock);
}
