/*
 * A job first runs with no lock, and its changes are kept aside. They are added to the table if
 * nothing that it read has changed since it began. So a job that changes nothing, such as a
 * refusal, takes no lock at all. One that has lost a race runs again, this time with the lock.
 */
#include "store/on_table.h"

/* A command may look for thousands of rows. It need not push the workers' own out. */
enum { LOADED_KEPT_MAX = 256 };

NAMED_LIST(rows, struct row);

struct job_run {
    struct txn txn;
    const struct table_settings *settings;
    struct record_table *table;
    uint64_t start;
    bool has_lock;
    bool could_not_load;
    struct arena arena;
    LIST_OF(uint64_t) read;
    struct rows loaded;
    struct rows changed;
};

static struct row *row_in(const struct rows *rows, uint64_t id)
{
    for (size_t i = 0; i < rows->count; i++) {
        if (rows->items[i].id == id)
            return &rows->items[i];
    }
    return nullptr;
}

static bool take_lock(struct job_run *run)
{
    run->has_lock = run->has_lock || tier_lock_table(run->settings->tier);
    return run->has_lock;
}

/* Nobody waits for the disk while holding the table's lock. */
static void release_lock(struct job_run *run)
{
    if (run->has_lock)
        table_unlock(run->table);
    run->has_lock = false;
}

static void get(struct txn *txn, struct row *row)
{
    struct job_run *run = (struct job_run *)txn;
    const struct row *own = row_in(&run->changed, row->id);
    if (own != nullptr) {
        row->stored = true;
        row->record = own->record;
        return;
    }
    *ARENA_APPEND(&run->arena, &run->read) = row->id;
    if (table_get(run->table, row))
        return;
    release_lock(run);
    if (!sqlite_load(run->settings->sqlite, row))
        run->could_not_load = true;
    else if (run->loaded.count < LOADED_KEPT_MAX)
        *ARENA_APPEND(&run->arena, &run->loaded) = *row;
}

static uint32_t salted(const struct table_settings *settings, uint32_t family)
{
    return family != 0 ? family ^ settings->family_salt : 0;
}

static void put(struct txn *txn, const struct row *row)
{
    struct job_run *run = (struct job_run *)txn;
    struct row *own = row_in(&run->changed, row->id);
    if (own == nullptr)
        own = ARENA_APPEND(&run->arena, &run->changed);
    *own = *row;
    own->family = salted(run->settings, row->family);
}

int64_t on_table_buckets(const struct table_settings *settings, uint32_t family)
{
    return bucket_counts_get(&host_database(settings->tier->host)->buckets,
                             salted(settings, family));
}

static bool is_full(struct txn *txn, uint32_t family)
{
    const struct job_run *run = (struct job_run *)txn;
    if (on_table_buckets(run->settings, family) < run->settings->max_clients)
        return table_is_crowded(run->table);
    sqlite_want_room(run->settings->sqlite);
    return true;
}

struct ban_listing {
    struct rows uncommitted;
    row_visitor *visit;
    void *context;
};

static void visit_unless_changed(const struct row *row, void *context)
{
    const struct ban_listing *listing = context;
    if (row_in(&listing->uncommitted, row->id) == nullptr)
        listing->visit(row, listing->context);
}

static void each_ban(struct txn *txn, row_visitor *visit, void *context)
{
    struct job_run *run = (struct job_run *)txn;
    struct ban_listing listing = {.visit = visit, .context = context};
    struct table_walk walk = table_walk(run->table);
    release_lock(run);
    for (struct row row;
         listing.uncommitted.count < BANS_LISTED_MAX && table_next_change(&walk, &row);) {
        if (row_kind(row.id) != ROW_BAN || row_in(&listing.uncommitted, row.id) != nullptr)
            continue;
        *ARENA_APPEND(&run->arena, &listing.uncommitted) = row;
        if (row.record.expires > txn->at.now)
            visit(&row, context);
    }
    if (!sqlite_each_ban(run->settings->sqlite, txn->at.now, visit_unless_changed, &listing))
        run->could_not_load = true;
}

static bool saw_one_state(const struct job_run *run)
{
    for (size_t i = 0; i < run->read.count; i++) {
        if (!table_is_unchanged(run->table, run->read.items[i], run->start))
            return false;
    }
    return true;
}

static void keep_loaded(const struct job_run *run)
{
    for (size_t i = 0; i < run->loaded.count; i++) {
        const struct row *row = &run->loaded.items[i];
        if (table_is_unchanged(run->table, row->id, run->start))
            table_cache(run->table, row, run->txn.at.now);
    }
}

enum ending { ENDED_WELL, ENDED_IN_CONFLICT, ENDED_BADLY };

static enum ending conclude(struct job_run *run, bool needs_sqlite, uint64_t *end)
{
    const struct rows *changed = &run->changed;
    if ((run->could_not_load && needs_sqlite) || changed->count > TABLE_ROWS_AT_ONCE_MAX)
        return ENDED_BADLY;
    if (changed->count + run->loaded.count > 0 && !take_lock(run))
        return ENDED_BADLY;
    const bool holds = saw_one_state(run);
    if (holds && changed->count > 0)
        *end = table_change(run->table, changed->items, changed->count, run->txn.at.now);
    keep_loaded(run);
    return holds ? ENDED_WELL : ENDED_IN_CONFLICT;
}

bool on_table_run(const struct table_settings *settings, bool needs_sqlite, job_function *job,
                  void *context, uint64_t *end)
{
    static const struct txn_steps steps = {get, put, is_full, each_ban};
    const int64_t offset = sqlite_clock_offset(settings->sqlite);
    enum ending ending = ENDED_IN_CONFLICT;
    *end = 0;
    for (bool is_first = true; ending == ENDED_IN_CONFLICT; is_first = false) {
        struct job_run run = {.settings = settings, .table = host_table(settings->tier->host)};
        ending = ENDED_BADLY;
        if (is_first || take_lock(&run)) {
            /* In this order, so that no record that it may see was written at a later time. */
            run.start = run.table->indexed;
            run.txn = (struct txn){&steps, {clock_boot() + offset, clock_wall()}};
            job(&run.txn, context);
            ending = conclude(&run, needs_sqlite, end);
        }
        release_lock(&run);
        arena_free(&run.arena);
    }
    return ending == ENDED_WELL;
}
