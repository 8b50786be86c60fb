/* A config file, and after a NUL the file "list" beside it. The first line is also each value. */
#include <errno.h>
#include <netdb.h>
#include <sys/stat.h>

#include "config/describe.h"
#include "config/value.h"
#include "fuzz.h"
#include "util/number.h"

static thread_local bool loading;

/* The linker sends these calls here, so that no input reaches the file system or a resolver. */
int real_stat(const char *path, struct stat *status) __asm__("__real_stat");
// NOLINTBEGIN(misc-use-internal-linkage)
int fenced_stat(const char *path, struct stat *status) __asm__("__wrap_stat");
int fenced_getaddrinfo(void) __asm__("__wrap_getaddrinfo");
// NOLINTEND(misc-use-internal-linkage)

int fenced_stat(const char *path, struct stat *status)
{
    errno = ENOENT;
    return loading ? -1 : real_stat(path, status);
}

int fenced_getaddrinfo(void)
{
    return EAI_NONAME;
}

static void check_values(struct arena *arena, const char *text)
{
    int64_t number = 0;
    if (value_amount(text, &number) == nullptr)
        assert(number >= 0 && number <= RATE_AMOUNT_MAX);
    if (value_duration(text, &number) == nullptr) {
        int64_t again = -1;
        assert(number >= 0 && number <= DURATION_MAX);
        value_duration(describe_duration(arena, number), &again);
        assert(again == number);
    }
    struct allowance allowance = {};
    if (value_rate(text, &allowance) == nullptr)
        assert(allowance.rate.window > 0 && allowance.rate.amount <= RATE_AMOUNT_MAX);
    struct ban_rule ban;
    if (value_ban(text, &ban) == nullptr)
        assert(ban.duration > 0 && ban.after > 0);
    struct redis_settings redis;
    if (value_redis(arena, "/fuzz", text, &redis) == nullptr)
        assert((redis.socket != nullptr) != (redis.host != nullptr) && redis.database >= 0);
}

static void check_limit(const struct limit *limit)
{
    assert(name_is_valid(limit->name) && limit->per.count > 0);
    for (size_t i = 0; i < limit->allowances.count; i++) {
        const struct rate *rate = &limit->allowances.items[i].rate;
        assert(rate->window > 0 && rate->window <= DURATION_MAX);
        assert(rate->amount >= RATE_UNLIMITED && rate->amount <= RATE_AMOUNT_MAX);
    }
}

static void add_file(struct text *bundle, const char *path, const char *content)
{
    text_add(bundle, path, strlen(path) + 1);
    text_add(bundle, content, strlen(content) + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {};
    const char *content = arena_copy(&arena, (const char *)data, size);
    struct text bundle = {};
    add_file(&bundle, "/fuzz/config.ini", content);
    add_file(&bundle, "/fuzz/list", content + min_size(strlen(content) + 1, size));
    if (strcasestr(content, "fastcgi") == nullptr) {
        loading = true;
        struct config *config = config_load("/fuzz/config.ini", &bundle);
        loading = false;
        for (size_t i = 0; config->errors.size == 0 && i < config->limits.count; i++)
            check_limit(&config->limits.items[i]);
        assert(config->errors.size == 0 || string_after(config->errors.bytes, "/fuzz/config.ini:"));
        config_free(config);
    }
    check_values(&arena, take_line(&arena, &data, &size));
    text_free(&bundle);
    arena_free(&arena);
    return 0;
}
