#include "fetch/ledger.h"

/* A sliding log's pages, by number. */
struct ledger_log {
    struct arena *arena;
    struct record *items;
    size_t count;
};

static struct ledger_log *log_of(const struct pages *pages)
{
    return ((const struct ledger *)pages)->log;
}

static bool get_page(const struct pages *pages, int64_t number, struct record *page)
{
    const struct ledger_log *log = log_of(pages);
    if ((size_t)number >= log->count)
        return false;
    *page = log->items[number];
    return true;
}

static void put_page(const struct pages *pages, int64_t number, const struct record *page)
{
    struct ledger_log *log = log_of(pages);
    while (log->count <= (size_t)number)
        (void)ARENA_APPEND(log->arena, log);
    log->items[number] = *page;
}

void ledger_start(struct ledger *ledger, struct arena *arena, struct rate rate)
{
    *ledger = (struct ledger){
        .pages = {get_page, put_page},
        .log = arena_alloc(arena, sizeof *ledger->log),
        .rate = rate,
    };
    ledger->log->arena = arena;
}

static struct meter meter_at(const struct ledger *ledger, struct moment at)
{
    struct meter meter;
    meter_open(&meter, &ledger->rate, at, &ledger->record, &ledger->pages);
    return meter;
}

void ledger_charge(struct ledger *ledger, struct moment at, int64_t cost)
{
    if (cost == 0)
        return;
    struct meter meter = meter_at(ledger, at);
    meter_charge(&meter, cost);
    meter_save(&meter, &ledger->record);
}

int64_t ledger_remaining(const struct ledger *ledger, struct moment at)
{
    const struct meter meter = meter_at(ledger, at);
    return meter_standing(&meter).remaining;
}

int64_t ledger_wait(const struct ledger *ledger, struct moment at, int64_t cost)
{
    const struct meter meter = meter_at(ledger, at);
    return meter_judge(&meter, cost).retry;
}
