#include "config/value.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/file.h"
#include "util/number.h"

static constexpr int64_t MONTH = 30 * DAY;
static constexpr int64_t KIB = 1024;

enum { REDIS_PORT = 6379 };

struct unit_word {
    const char *spellings; /* each has a space on both sides */
    int64_t factor;
};

static const struct unit_word time_words[] = {
    {" ms msec msecs millisecond milliseconds ", 1},
    {" s sec secs second seconds ", SECOND},
    {" m min mins minute minutes ", MINUTE},
    {" h hr hrs hour hours ", HOUR},
    {" d day days ", DAY},
    {" w wk week weeks ", WEEK},
    {" y yr year years ", 365 * DAY},
    {nullptr, 0},
};

static const struct unit_word month_words[] = {{" mo month months ", MONTH}, {nullptr, 0}};

static const struct unit_word count_words[] = {
    {" r req reqs request requests ", 1}, {" k ", 1000}, {nullptr, 0}};

static const struct unit_word size_words[] = {
    {" b byte bytes ", 1},
    {" kb ", 1000},
    {" mb ", 1000000},
    {" gb ", 1000000000},
    {" tb ", INT64_C(1000000000000)},
    {" kib ", KIB},
    {" mib ", KIB << 10},
    {" gib ", KIB << 20},
    {" tib ", KIB << 30},
    {nullptr, 0},
};

/* digits / scale */
struct decimal {
    int64_t digits;
    int64_t scale;
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

static bool take_decimal(const char **text, struct decimal *number)
{
    const char *at = skip_spaces(*text);
    if (count_digits(at) == 0)
        return false;
    *number = (struct decimal){0, 1};
    for (bool fraction = false;; at++) {
        if (isdigit((unsigned char)*at)) {
            if (number->digits > RATE_AMOUNT_MAX || number->scale > RATE_AMOUNT_MAX)
                return false;
            number->digits = number->digits * 10 + (*at - '0');
            number->scale *= fraction ? 10 : 1;
        } else if (*at == '.' && !fraction && count_digits(at + 1) > 0) {
            fraction = true;
        } else if ((*at != ',' && *at != '_') || fraction || number->digits == 0 ||
                   count_digits(at + 1) != 3) {
            break;
        }
    }
    *text = at;
    return true;
}

/* The factor of the next word, which is taken, or 0 if it is not one of `words`. */
static int64_t take_word(const char **text, const struct unit_word *words)
{
    const char *at = skip_spaces(*text);
    char word[16] = " ";
    size_t size = 1;
    while (isalpha((unsigned char)*at) && size < sizeof word - 2)
        word[size++] = ascii_lower(*at++);
    word[size] = ' ';
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): each list ends with a nullptr
    for (; words->spellings != nullptr; words++) {
        if (strstr(words->spellings, word) != nullptr) {
            *text = at;
            return words->factor;
        }
    }
    return 0;
}

/* False unless the product is whole and at most `most`. */
static bool scale(struct decimal number, int64_t factor, int64_t most, int64_t *product)
{
    const struct quotient exact = multiply_divide(number.digits, factor, number.scale);
    *product = exact.whole;
    return exact.rest == 0 && exact.whole <= most;
}

static bool take_amount(const char **text, int64_t *amount, bool *is_size)
{
    struct decimal number;
    if (!take_decimal(text, &number))
        return false;
    int64_t factor = take_word(text, size_words);
    *is_size = factor > 0;
    if (factor == 0)
        factor = max64(take_word(text, count_words), 1);
    /* 1.000 is a thousand to some and one to others. */
    return (number.scale == 1 || factor > 1) && scale(number, factor, RATE_AMOUNT_MAX, amount);
}

static bool take_duration(const char **text, int64_t *duration)
{
    *duration = 0;
    struct decimal number;
    bool any = false;
    for (; take_decimal(text, &number); any = true) {
        int64_t factor = take_word(text, time_words);
        if (factor == 0)
            factor = take_word(text, month_words);
        int64_t part = 0;
        if ((factor == 0 && number.digits != 0) ||
            !scale(number, factor, DURATION_MAX - *duration, &part))
            return false;
        *duration += part;
    }
    return any;
}

static bool is_end(const char *text)
{
    return *skip_spaces(text) == '\0';
}

const char *value_amount(const char *text, int64_t *amount)
{
    return take_amount(&text, amount, &(bool){false}) && is_end(text)
               ? nullptr
               : "expected a whole number, such as 20 or 1000";
}

const char *value_duration(const char *text, int64_t *duration)
{
    return take_duration(&text, duration) && is_end(text)
               ? nullptr
               : "expected a time with its unit, such as 500ms, 30s, 15min or 1d (10 years at "
                 "most)";
}

static bool take_window(const char **text, struct rate *rate)
{
    const char *start = *text;
    struct decimal count = {1, 1};
    const bool counted = take_decimal(text, &count);
    rate->monthly = take_word(text, month_words) != 0;
    if (rate->monthly) {
        rate->window = MONTH;
        return count.digits == count.scale;
    }
    if (!counted)
        return (rate->window = take_word(text, time_words)) > 0;
    *text = start;
    return take_duration(text, &rate->window) && rate->window > 0;
}

const char *value_rate(const char *text, struct allowance *allowance)
{
    static const struct unit_word joining_words[] = {{" per every a an ", 1}, {nullptr, 0}};
    struct rate *rate = &allowance->rate;
    rate->window = SECOND;
    if (string_is(text, "unlimited")) {
        rate->amount = RATE_UNLIMITED;
        return nullptr;
    }
    if (!take_amount(&text, &rate->amount, &allowance->in_bytes))
        return "a rate starts with a whole number, as in 100/min; for 0.5/s write 1/2s";
    if (rate->amount == 0 && is_end(text))
        return nullptr;
    const bool slash = *(text = skip_spaces(text)) == '/';
    text += slash;
    if (!slash && take_word(&text, joining_words) == 0)
        return "expected an amount and a window, such as 100/min, 5/15min or 1000 per day";
    if (!take_window(&text, rate) || !is_end(text))
        return "expected a window from 1ms to 10 years, as in 100/min, 5/15min or 1000/month";
    return nullptr;
}

const char *value_ban(const char *text, struct ban_rule *ban)
{
    static const struct unit_word after_words[] = {{" after ", 1}, {nullptr, 0}};
    static const struct unit_word refusal_words[] = {{" refusal refusals ", 1}, {nullptr, 0}};
    bool is_size = false;
    ban->after = 1;
    bool valid = take_duration(&text, &ban->duration) && ban->duration > 0;
    if (valid && take_word(&text, after_words) != 0) {
        valid = take_amount(&text, &ban->after, &is_size) && !is_size && ban->after > 0;
        take_word(&text, refusal_words);
    }
    return valid && is_end(text) ? nullptr
                                 : "expected a time and a number of refusals, as in 15min after 10";
}

/* Cuts a final number off `text`, at the last `mark`. False if what follows is not a number. */
static bool cut_number(char *text, char mark, int *number)
{
    char *at = strrchr(text, mark);
    if (at == nullptr || strchr(at, ']') != nullptr)
        return true;
    *at++ = '\0';
    if (*at != '\0')
        *number = (int)min64(strtol(at, nullptr, 10), INT32_MAX);
    return at[count_digits(at)] == '\0';
}

static void cut_credentials(char *credentials, struct redis_settings *redis)
{
    char *colon = strchr(credentials, ':');
    char *password = colon != nullptr ? colon + 1 : credentials;
    percent_decode(password, false);
    redis->password = password;
    if (colon != nullptr && colon > credentials) {
        *colon = '\0';
        percent_decode(credentials, false);
        redis->user = credentials;
    }
}

const char *value_redis(struct arena *arena, const char *folder, const char *text,
                        struct redis_settings *redis)
{
    static const char expected[] =
        "expected redis://[user:password@]host:port/db or a socket's path (TLS needs a tunnel)";
    *redis = (struct redis_settings){.url = arena_string(arena, text), .port = REDIS_PORT};
    const char *rest = string_after(text, "redis://");
    if (rest == nullptr) {
        const char *path = endpoint_path(text);
        if (path == nullptr || strstr(path, "://") != nullptr)
            return expected;
        redis->socket = path_resolve(arena, folder, path);
        return nullptr;
    }
    char *host = arena_string(arena, rest);
    char *at = strrchr(host, '@');
    if (at != nullptr) {
        *at = '\0';
        cut_credentials(host, redis);
        host = at + 1;
    }
    if (!cut_number(host, '/', &redis->database) || !cut_number(host, ':', &redis->port))
        return expected;
    host += *host == '[';
    *strchrnul(host, ']') = '\0';
    redis->host = host;
    return *host != '\0' && redis->port > 0 && redis->port <= UINT16_MAX ? nullptr : expected;
}
