/*
 * The sliding log: every charge is an entry (time, cost), and counts for one window.
 *
 * The newest entries, the tail, are in the bucket's own record. A full tail is sealed as a
 * numbered page, a record of its own that expires with its last entry, so nobody deletes pages.
 *
 * Page:   the sum of all costs before it; its count; each entry's time since the last, and cost.
 * Record: first_page, next_page, newest, newest - oldest, gone, and the tail in the form of a page.
 *
 * Times and running sums never fall from one entry to the next. So what is used is the last sum
 * less the sum before the oldest entry that counts, and any entry is found by bisecting pages.
 * A decision reads no page until that oldest entry lapses, and then usually one.
 */
#include <string.h>

#include "rate/algorithm.h"
#include "util/number.h"

struct place {
    int64_t page;
    int64_t time;
    int64_t before; /* the running sum before the entry */
    int64_t cost;
};

static void read_page(const struct record *record, uint16_t offset, struct log_page *page)
{
    page->before = record_next(record, &offset);
    page->count = (int)min64(record_next(record, &offset), LOG_PAGE_ENTRIES);
    int64_t time = 0;
    for (int i = 0; i < page->count; i++) {
        time = min64(time + record_next(record, &offset), NUMBER_HUGE);
        const int64_t cost = min64(record_next(record, &offset), 2 * RATE_AMOUNT_MAX);
        page->entries[i] = (struct log_entry){time, cost};
    }
}

static void write_page(const struct log_page *page, struct record *record)
{
    record_add(record, page->before);
    record_add(record, page->count);
    for (int i = 0; i < page->count; i++) {
        record_add(record, page->entries[i].time - (i > 0 ? page->entries[i - 1].time : 0));
        record_add(record, page->entries[i].cost);
    }
}

static bool load_page(const struct meter *meter, int64_t number, struct log_page *page)
{
    struct record record;
    if (!meter->pages->get(meter->pages, number, &record))
        return false;
    read_page(&record, 0, page);
    return page->count > 0;
}

static void store_page(const struct meter *meter, int64_t number, const struct log_page *page)
{
    struct record record = {.expires = page->entries[page->count - 1].time + meter->rate->window};
    write_page(page, &record);
    meter->pages->put(meter->pages, number, &record);
}

static int64_t sum_after(const struct log_page *page)
{
    int64_t sum = page->before;
    for (int i = 0; i < page->count; i++)
        sum += page->entries[i].cost;
    return sum;
}

static bool counts(const struct meter *meter, int64_t time)
{
    return time + meter->rate->window > meter->at.now;
}

static bool find_in_page(const struct meter *meter, int64_t number, int64_t sum,
                         struct place *place)
{
    struct log_page loaded;
    const bool sealed = number < meter->log.next_page;
    if (sealed && !load_page(meter, number, &loaded))
        return false;
    const struct log_page *page = sealed ? &loaded : &meter->log.tail;
    int64_t before = page->before;
    for (int i = 0; i < page->count; i++) {
        const struct log_entry entry = page->entries[i];
        if (counts(meter, entry.time) && before + entry.cost > sum) {
            *place = (struct place){number, entry.time, before, entry.cost};
            return true;
        }
        before += entry.cost;
    }
    return false;
}

/* The first entry that counts and takes the running sum past `sum`; else the log's end. */
static struct place find(const struct meter *meter, int64_t sum)
{
    const struct log_state *log = &meter->log;
    struct place place = {log->next_page, meter->at.now, sum_after(&log->tail), 0};
    int64_t low = log->first_page;
    int64_t high = log->next_page;
    /* The answer is nearly always at the front, so the steps start small. */
    while (low <= high) {
        const int64_t middle = low + min64((low - log->first_page) / 2, (high - low) / 2);
        if (find_in_page(meter, middle, sum, &place))
            high = middle - 1;
        else
            low = middle + 1;
    }
    return place;
}

static void remove_from_tail(struct log_page *tail, int first, int count)
{
    tail->count -= count;
    memmove(&tail->entries[first], &tail->entries[first + count],
            (size_t)(tail->count - first) * sizeof tail->entries[0]);
}

static void find_oldest(struct meter *meter)
{
    struct log_state *log = &meter->log;
    struct place place = find(meter, -1);
    if (place.cost == 0) /* it was given back */
        place = find(meter, place.before);
    log->first_page = place.page;
    log->oldest = place.time;
    log->gone = place.before;

    int lapsed = 0;
    while (lapsed < log->tail.count && !counts(meter, log->tail.entries[lapsed].time))
        log->tail.before += log->tail.entries[lapsed++].cost;
    remove_from_tail(&log->tail, 0, lapsed);
}

static void log_open(struct meter *meter, const struct record *record)
{
    struct log_state *log = &meter->log;
    uint16_t offset = 0;
    log->first_page = record_next(record, &offset);
    log->next_page = record_next(record, &offset);
    log->newest = record_next(record, &offset);
    log->oldest = log->newest - record_next(record, &offset);
    log->gone = record_next(record, &offset);
    read_page(record, offset, &log->tail);
    if (!counts(meter, log->oldest))
        find_oldest(meter);
}

static int64_t log_used(const struct meter *meter)
{
    return max64(sum_after(&meter->log.tail) - meter->log.gone, 0);
}

static int64_t log_time_until(const struct meter *meter, int64_t level)
{
    const int64_t sum = sum_after(&meter->log.tail) - level - 1;
    const int64_t time = sum == meter->log.gone ? meter->log.oldest : find(meter, sum).time;
    return time + meter->rate->window - meter->at.now;
}

static int64_t log_charge(struct meter *meter, int64_t cost)
{
    struct log_state *log = &meter->log;
    struct log_page *tail = &log->tail;
    log->newest = max64(log->newest, meter->at.now);
    if (log_used(meter) == 0)
        log->oldest = log->newest;

    struct log_entry *last = tail->count > 0 ? &tail->entries[tail->count - 1] : NULL;
    if (last != NULL && last->time == log->newest && last->cost <= RATE_AMOUNT_MAX) {
        last->cost += cost;
        return log->newest;
    }
    if (tail->count == LOG_PAGE_ENTRIES) {
        store_page(meter, log->next_page++, tail);
        tail->before = sum_after(tail);
        tail->count = 0;
    }
    tail->entries[tail->count++] = (struct log_entry){log->newest, cost};
    return log->newest;
}

/* Takes up to `cost` from the page's entry at `time`, and returns how much that was. */
static int64_t take_from(struct log_page *page, int64_t time, int64_t cost)
{
    int64_t taken = 0;
    for (int i = 0; i < page->count; i++) {
        const int64_t share =
            page->entries[i].time == time ? min64(cost - taken, page->entries[i].cost) : 0;
        page->entries[i].cost -= share;
        taken += share;
    }
    return taken;
}

/* The number of the page where an entry at `time` would be. Those after it came in meanwhile. */
static int64_t page_of(const struct meter *meter, int64_t time)
{
    int64_t number = meter->log.next_page;
    struct log_page page;
    while (number > meter->log.first_page && load_page(meter, number - 1, &page) &&
           page.entries[page.count - 1].time >= time)
        number--;
    return number;
}

static void log_give_back(struct meter *meter, int64_t receipt, int64_t cost)
{
    struct log_state *log = &meter->log;
    if (!counts(meter, receipt))
        return;
    int64_t taken = 0;
    struct log_page page;
    for (int64_t number = page_of(meter, receipt);
         number < log->next_page && load_page(meter, number, &page); number++) {
        page.before -= taken;
        taken += take_from(&page, receipt, cost - taken);
        store_page(meter, number, &page);
    }
    log->tail.before -= taken;
    take_from(&log->tail, receipt, cost - taken);
    for (int i = log->tail.count - 1; i >= 0; i--) {
        if (log->tail.entries[i].cost == 0)
            remove_from_tail(&log->tail, i, 1);
    }
    find_oldest(meter);
}

static void log_save(const struct meter *meter, struct record *record)
{
    const struct log_state *log = &meter->log;
    record_add(record, log->first_page);
    record_add(record, log->next_page);
    record_add(record, log->newest);
    record_add(record, log->newest - log->oldest);
    record_add(record, log->gone);
    write_page(&log->tail, record);
    record->expires = log_used(meter) > 0 ? log->newest + meter->rate->window : meter->at.now;
}

const struct algorithm_steps log_steps = {
    .open = log_open,
    .used = log_used,
    .time_until = log_time_until,
    .charge = log_charge,
    .give_back = log_give_back,
    .save = log_save,
};
