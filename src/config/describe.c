#include "config/describe.h"

#include <inttypes.h>
#include <stdlib.h>

#include "util/clock.h"
#include "util/number.h"

static const struct time_unit {
    int64_t length;
    const char *name;
    const char *short_name;
} time_units[] = {{WEEK, "week", "week"},    {DAY, "day", "day"},     {HOUR, "hour", "hour"},
                  {MINUTE, "minute", "min"}, {SECOND, "second", "s"}, {1, "millisecond", "ms"}};

static const struct time_unit *exact_unit(int64_t duration)
{
    const struct time_unit *unit = time_units;
    while (duration % unit->length != 0 || (duration == 0 && unit->length > SECOND))
        unit++;
    return unit;
}

const char *describe_number(struct arena *arena, int64_t number)
{
    if (number <= -1000 || number >= 1000)
        return arena_printf(arena, "%s,%03d", describe_number(arena, number / 1000),
                            abs((int)(number % 1000)));
    struct text text = {};
    text_number(&text, number);
    return text_keep(&text, arena);
}

const char *describe_duration(struct arena *arena, int64_t duration)
{
    const struct time_unit *unit = exact_unit(duration);
    const int64_t count = duration / unit->length;
    return arena_printf(arena, "%" PRId64 " %s%s", count, unit->name, count == 1 ? "" : "s");
}

const char *describe_window(struct arena *arena, const struct rate *rate)
{
    if (rate->monthly)
        return "month";
    const struct time_unit *unit = exact_unit(rate->window);
    const int64_t count = rate->window / unit->length;
    return count == 1 ? unit->short_name
                      : arena_printf(arena, "%" PRId64 "%s", count, unit->short_name);
}

const char *describe_wait(struct arena *arena, int64_t wait)
{
    const struct time_unit *unit = &time_units[1]; /* nobody waits in weeks */
    while (unit->length > SECOND && wait < 3 * unit->length)
        unit++;
    if (unit->length < HOUR)
        return describe_duration(arena, divide_up(wait, unit->length) * unit->length);
    /* Rounded up to whole days, 73 hours would be told as 96. */
    wait = divide_up(wait, unit[1].length) * unit[1].length;
    const int64_t rest = wait % unit->length;
    const char *whole = describe_duration(arena, wait - rest);
    return rest == 0 ? whole : arena_printf(arena, "%s %s", whole, describe_duration(arena, rest));
}

static const char *describe_size(struct arena *arena, int64_t bytes)
{
    static const char *const decimal[] = {"bytes", "kB", "MB", "GB", "TB"};
    static const char *const binary[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    const int64_t step = bytes % 1000 == 0 ? 1000 : 1024;
    size_t power = 0;
    for (; power + 1 < COUNT_OF(decimal) && bytes > 0 && bytes % step == 0; power++)
        bytes /= step;
    return arena_printf(arena, "%s %s", describe_number(arena, bytes),
                        step == 1000 ? decimal[power] : binary[power]);
}

const char *describe_amount(struct arena *arena, int64_t amount, enum unit unit)
{
    if (unit == UNIT_BYTES)
        return describe_size(arena, amount);
    const char *const words[] = {
        [UNIT_REQUESTS] = amount == 1 ? "request" : "requests",
        [UNIT_CPU_MS] = "ms of CPU time",
        [UNIT_TIME_MS] = "ms of running time",
        [UNIT_REPORTED] = amount == 1 ? "unit" : "units",
    };
    return arena_printf(arena, "%s %s", describe_number(arena, amount), words[unit]);
}

const char *describe_rate(struct arena *arena, const struct rate *rate, enum unit unit)
{
    if (rate->amount == RATE_UNLIMITED)
        return "no rate limit";
    if (rate->amount == 0)
        return "no requests";
    const char *window = rate->monthly ? "calendar month" : describe_duration(arena, rate->window);
    const char *single = string_after(window, "1 ");
    return arena_printf(arena, "%s per %s", describe_amount(arena, rate->amount, unit),
                        single != nullptr ? single : window);
}

const char *describe_rate_fully(struct arena *arena, const struct rate *rate, enum unit unit)
{
    const char *words = describe_rate(arena, rate, unit);
    if (rate->amount > 0 && rate->algorithm == TOKEN_BUCKET)
        return arena_printf(arena, "%s in bursts of up to %s", words,
                            describe_number(arena, rate->burst));
    if (rate->amount > 0 && rate->algorithm == LEAKY_BUCKET)
        return arena_printf(arena, "%s with up to %s waiting up to %s", words,
                            describe_number(arena, rate->queue),
                            describe_duration(arena, rate->wait));
    return words;
}

const char *describe_limit(struct arena *arena, const struct limit *limit)
{
    const struct rate *rate = &limit->allowances.items[0].rate;
    struct text text = {};
    if (rate->amount != RATE_UNLIMITED || limit->concurrent == 0)
        text_put(&text, describe_rate_fully(arena, rate, limit->unit));
    if (limit->concurrent > 0)
        text_printf(&text, "%s%s running at once", text.size > 0 ? " and " : "",
                    limit->is_auto ? "as many as the machine can have"
                                   : describe_number(arena, limit->concurrent));
    if (limit_counts_per(limit, PER_ALL))
        text_put(&text, ", for everyone together");
    for (size_t i = 0; i < limit->per.count && !limit_counts_per(limit, PER_ALL); i++)
        text_printf(&text, "%s%s", i == 0 ? ", for each " : " and ", limit->per.items[i].text);
    return text_keep(&text, arena);
}

const char *describe_needs_app(struct arena *arena, const struct limit *limit)
{
    const char *const settings[] = {limit->refund.count > 0 ? "refund" : nullptr,
                                    limit->unit != UNIT_REQUESTS ? "unit" : nullptr,
                                    limit->concurrent > 0 ? "concurrent" : nullptr};
    const char *list = nullptr;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (settings[i] != nullptr)
            list = list != nullptr ? arena_printf(arena, "%s, %s", list, settings[i]) : settings[i];
    }
    return list;
}
