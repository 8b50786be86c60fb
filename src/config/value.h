/* Numbers as people write them. Each function returns nullptr, or what would be right. */
#pragma once

#include "config/config.h"
#include "util/clock.h"

constexpr int64_t DURATION_MAX = 3660 * DAY;

/* 1000, 1,000, 10k, or a size such as 50MB or 1.5GiB. */
const char *value_amount(const char *text, int64_t *amount);
/* 500ms, 15min, 2 hours, 1.5d, 1h30m, or 0. */
const char *value_duration(const char *text, int64_t *duration);
/* 100/min, 5/15min, 1000 per day, 10r/s, 50MB/month, 0 or unlimited. */
const char *value_rate(const char *text, struct allowance *allowance);
/* 15min after 10, or a duration alone. */
const char *value_ban(const char *text, struct ban_rule *ban);
/* redis://[[user]:password@]host[:port][/database], or a socket's path. */
const char *value_redis(struct arena *arena, const char *folder, const char *text,
                        struct redis_settings *redis);
