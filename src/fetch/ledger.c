#include "fetch/ledger.h"

/* A sliding log's segments, by number. */
struct ledger_log {
    struct arena *arena;
    struct record *items;
    size_t count;
};

static bool get_segment(const struct segments *segments, int64_t number, struct record *segment)
{
    const struct ledger_log *log = ((const struct ledger *)segments)->log;
    if ((size_t)number >= log->count)
        return false;
    *segment = log->items[number];
    return true;
}

static void put_segment(const struct segments *segments, int64_t number,
                        const struct record *segment)
{
    struct ledger_log *log = ((const struct ledger *)segments)->log;
    while (log->count <= (size_t)number)
        (void)ARENA_APPEND(log->arena, log);
    log->items[number] = *segment;
}

void ledger_start(struct ledger *ledger, struct arena *arena, struct rate rate)
{
    *ledger = (struct ledger){
        .segments = {get_segment, put_segment},
        .log = arena_alloc(arena, sizeof *ledger->log),
        .rate = rate,
    };
    ledger->log->arena = arena;
}

static struct meter meter_at(const struct ledger *ledger, struct moment at)
{
    struct meter meter;
    meter_open(&meter, &ledger->rate, at, &ledger->record, &ledger->segments);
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
    return meter_balance(&meter).remaining;
}

int64_t ledger_wait(const struct ledger *ledger, struct moment at, int64_t cost)
{
    const struct meter meter = meter_at(ledger, at);
    return meter_judge(&meter, cost).retry;
}
