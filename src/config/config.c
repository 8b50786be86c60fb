#include "config/config.h"

#include <stdlib.h>
#include <string.h>

const char *config_path(const char *option)
{
    const char *path = option != nullptr ? option : getenv("FCGILIMIT_CONFIG");
    return path != nullptr && *path != '\0' ? path : CONFIG_FILE;
}

void config_free(struct config *config)
{
    if (config == nullptr)
        return;
    text_free(&config->errors);
    arena_free(&config->arena);
    free(config);
}

const struct app *config_app(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->apps.count; i++) {
        if (string_is(config->apps.items[i].name, name))
            return &config->apps.items[i];
    }
    return nullptr;
}

const struct limit *config_limit(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->limits.count; i++) {
        if (string_is(config->limits.items[i].name, name))
            return &config->limits.items[i];
    }
    return nullptr;
}

const char *config_plan_name(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->plans.count; i++) {
        if (string_is(config->plans.items[i].name, name))
            return config->plans.items[i].name;
    }
    for (size_t i = 0; i < config->limits.count; i++) {
        const struct allowance *allowance = limit_allowance(&config->limits.items[i], name);
        if (allowance->plan != nullptr)
            return allowance->plan;
    }
    return nullptr;
}

const struct allowance *limit_allowance(const struct limit *limit, const char *plan)
{
    for (size_t i = 1; i < limit->allowances.count; i++) {
        if (string_is(limit->allowances.items[i].plan, plan))
            return &limit->allowances.items[i];
    }
    return &limit->allowances.items[0];
}

bool limit_counts_per(const struct limit *limit, enum per_kind kind)
{
    for (size_t i = 0; i < limit->per.count; i++) {
        if (limit->per.items[i].kind == kind)
            return true;
    }
    return false;
}

bool name_is_valid(const char *name)
{
    return string_consists_of(name, ALPHANUMERIC "-_.") && strlen(name) <= NAME_SIZE_MAX;
}
