/* The rules that span several settings. */
#include <string.h>

#include "config/settings.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/number.h"

enum { QUEUE_PER_SLOT = 10, SLOT_QUEUE_MAX = 1000000 };

/* The bare server would get round to it too. nginx gives up after a minute. */
static constexpr int64_t AUTO_WAIT = 45 * SECOND;

static bool has(const struct loader *loader, const char *setting)
{
    return loader_position(loader, setting).line > 0;
}

/* A setting that would do nothing is a mistake, and is never passed over. */
static void reject(struct loader *loader, const char *setting, const char *reason)
{
    if (has(loader, setting))
        loader_error(loader, loader_position(loader, setting), "%s %s", setting, reason);
}

static void finish_allowance(struct loader *loader, struct limit *limit,
                             struct allowance *allowance)
{
    struct rate *rate = &allowance->rate;
    const struct allowance *rest = &limit->allowances.items[0];
    const int64_t burst = rate->burst;
    if (!allowance->has_rate)
        *rate =
            allowance != rest ? rest->rate : (struct rate){.amount = RATE_UNLIMITED, .window = 1};
    rate->burst = allowance->has_burst ? burst : rate->amount;
    rate->algorithm = rate->monthly ? FIXED_WINDOW : limit->algorithm;
    rate->queue = limit->queue;
    rate->wait = limit->wait;

    if (rate->algorithm != limit->algorithm && has(loader, "algorithm"))
        loader_error(loader, allowance->position,
                     "a calendar month needs algorithm = fixed-window; or write /30d");
    if (allowance->in_bytes && !has(loader, "unit"))
        limit->unit = UNIT_BYTES;
    if (allowance->in_bytes && limit->unit != UNIT_BYTES && limit->unit != UNIT_REPORTED)
        loader_error(loader, allowance->position, "a rate that is a size needs unit = bytes");
}

static void check_rate_settings(struct loader *loader, const struct limit *limit)
{
    static const char *const need_rate[] = {"algorithm", "cost", "unit", "refund", "ban"};
    if (!limit->allowances.items[0].has_rate && limit->concurrent == 0) {
        loader_error(loader, loader->title,
                     "[limit %s] needs a rate, such as rate = 100/min, or concurrent", limit->name);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(need_rate) && !has(loader, "rate"); i++)
        reject(loader, need_rate[i], "does nothing without a rate");
    if (limit->algorithm != TOKEN_BUCKET)
        reject(loader, "burst", "needs algorithm = token-bucket");
    if (limit->algorithm != LEAKY_BUCKET && limit->concurrent == 0) {
        reject(loader, "queue", "needs concurrent, or algorithm = leaky-bucket");
        reject(loader, "wait", "needs concurrent, or algorithm = leaky-bucket");
    }
}

static bool is_inventable(const struct per_part *part)
{
    if (part->kind == PER_ENV)
        return string_after(part->name, "HTTP_") != nullptr;
    return part->kind == PER_FINGERPRINT || part->kind >= PER_HEADER;
}

static void finish_per(struct loader *loader, struct limit *limit)
{
    if (limit->per.count == 0)
        *ARENA_APPEND(&loader->config->arena, &limit->per) =
            (struct per_part){PER_CLIENT, per_names[PER_CLIENT], ""};
    limit->identity = hash_pair(limit->name_id, limit->unit);
    for (size_t i = 0; i < limit->per.count; i++) {
        const struct per_part *part = &limit->per.items[i];
        limit->inventable = limit->inventable || is_inventable(part);
        limit->identity =
            hash_bytes(hash_pair(limit->identity, part->kind), part->name, strlen(part->name));
    }
    if (!limit->inventable)
        reject(loader, "values_per_address", "is for a fingerprint, header, cookie or param");
    if (limit->is_auto && !limit_counts_per(limit, PER_ALL))
        reject(loader, "concurrent", "= auto is the whole machine's, so it needs per = all");
    if (!limit_counts_per(limit, PER_ALL))
        return;
    reject(loader, "ban", "would ban everyone under per = all; give it a limit per client");
    if (limit->per.count > 1)
        reject(loader, "per", "= all stands alone");
}

static void finish_limit(struct loader *loader, struct limit *limit)
{
    char *name = arena_string(&loader->config->arena, limit->name);
    for (char *c = name; *c != '\0'; c++)
        *c = ascii_lower(*c);
    limit->name_id = hash_bytes(0, name, strlen(name));
    limit->is_auto = limit->concurrent == CONCURRENT_AUTO;
    if (limit->is_auto && !has(loader, "wait") && limit->algorithm != LEAKY_BUCKET)
        limit->wait = AUTO_WAIT;
    limit->has_on_error = has(loader, "on_error");
    limit->slot_queue = has(loader, "queue") ? min64(limit->queue, SLOT_QUEUE_MAX)
                                             : QUEUE_PER_SLOT * limit->concurrent;
    if (!limit->costs.has_rest)
        limit->costs.rest = 1;
    for (size_t i = 0; i < limit->allowances.count; i++)
        finish_allowance(loader, limit, &limit->allowances.items[i]);
    check_rate_settings(loader, limit);
    finish_per(loader, limit);
}

static void finish_app(struct loader *loader, struct app *app)
{
    if ((app->cgi == nullptr) == (app->fastcgi == nullptr)) {
        loader_error(loader, loader->title,
                     "an [app] needs either cgi = PROGRAM_OR_FOLDER or fastcgi = SOCKET");
        return;
    }
    if (app->fastcgi == nullptr) {
        reject(loader, "scripts", "is for a fastcgi app; cgi names the programs already");
        return;
    }
    reject(loader, "interpreter", "is for a cgi app");
    const char *path = endpoint_path(app->fastcgi);
    if (path != nullptr)
        app->fastcgi = path_resolve(&loader->config->arena, loader->folder, path);
    const char *problem = endpoint_parse(app->fastcgi, &app->endpoint);
    if (problem != nullptr)
        loader_error(loader, app->position, "fastcgi = %s: %s", app->fastcgi, problem);
}

static void finish_plan(struct loader *loader, struct plan *plan)
{
    network_set_sort(&plan->addresses);
    if (plan->cookie == 0)
        reject(loader, "grant", "needs the cookie's lifetime too, such as cookie = 30d");
    if (response_tests_need_body(&plan->grant))
        reject(loader, "grant", "cannot test the body, which comes after the cookie");
    if (string_is(plan->name, PLAN_ANONYMOUS))
        loader_error(loader, loader->title,
                     "anonymous is everyone in no plan; give this plan another name");
}

void finish_section(struct loader *loader)
{
    if (loader->section != SECTIONS && !loader->section_has_lines)
        loader_error(loader, loader->title, "this section is empty; fill it or remove it");
    /* After a bad value, the rules between settings would only report it again. */
    if (loader->section_has_errors)
        return;
    if (loader->section == SECTION_SERVER)
        loader->config->server.has_max_waiting |= has(loader, "max_waiting");
    else if (loader->section == SECTION_LIMIT)
        finish_limit(loader, loader->target);
    else if (loader->section == SECTION_APP)
        finish_app(loader, loader->target);
    else if (loader->section == SECTION_PLAN)
        finish_plan(loader, loader->target);
}

static bool has_cgi_app(const struct config *config)
{
    for (size_t i = 0; i < config->apps.count; i++) {
        if (config->apps.items[i].cgi != nullptr)
            return true;
    }
    return false;
}

/* A name that no limit has is no error: a preset must load beside any config. */
static void link_stand_in(struct loader *loader, const struct limit *stand_in, const char *name)
{
    struct config *config = loader->config;
    struct limit *limits = config->limits.items;
    const struct limit *found = config_limit(config, name);
    if (found != nullptr && found->instead_of.count > 0)
        loader_error(loader, stand_in->instead_of_position,
                     "instead_of = %s: that limit has an instead_of too; name one that has none",
                     name);
    else if (found != nullptr && !stand_in->dry_run)
        ARENA_APPEND(&config->arena, &limits[found - limits].stand_ins)->limit = stand_in;
}

static void link_limit(struct loader *loader, struct limit *limit)
{
    const struct config *config = loader->config;
    limit->host_id = hash_pair(limit->name_id, config->store.config_id);
    if (!limit->has_on_error)
        limit->on_error = config->store.on_error;
    if (limit->unit == UNIT_CPU_MS && config->apps.count > 0 && !has_cgi_app(config))
        loader_error(loader, limit->unit_position,
                     "unit = cpu-ms needs a cgi app; with fastcgi use time-ms");
    for (size_t i = 0; i < limit->instead_of.count; i++)
        link_stand_in(loader, limit, limit->instead_of.items[i]);
}

static bool has_slots(const struct config *config)
{
    for (size_t i = 0; i < config->limits.count; i++) {
        if (config->limits.items[i].concurrent > 0)
            return true;
    }
    return false;
}

static void check_verifying(struct loader *loader)
{
    const struct config *config = loader->config;
    const struct server_settings *server = &config->server;
    for (size_t i = 0; i < config->plans.count; i++) {
        const struct plan *plan = &config->plans.items[i];
        if (plan->hosts.count > 0 && server->verify_engines == VERIFY_NEVER)
            loader_error(loader, plan->hosts_position,
                         "hosts needs lookups, which verify_engines = no turns off at %s:%d",
                         server->verify_engines_position.file,
                         server->verify_engines_position.line);
    }
    if (server->verify_engines == VERIFY_ALWAYS && !has_slots(config) && loader->error_count == 0)
        loader_error(loader, server->verify_engines_position,
                     "verify_engines = always does nothing without a limit that has concurrent; "
                     "for a rate of their own, name the engines in a plan's hosts");
}

void finish_config(struct loader *loader)
{
    struct config *config = loader->config;
    if (config->limits.count + config->apps.count == 0 && loader->error_count == 0)
        loader_error(loader, (struct position){config->files.items[0], 1},
                     "there is no [app] and no [limit]");
    if (config->server.headers == 0)
        config->server.headers = HEADERS_IETF | HEADERS_LEGACY;
    if (!config->server.has_max_waiting)
        config->server.max_waiting = min64(config->server.max_waiting, config->server.threads / 2);
    network_set_sort(&config->server.proxies.trusted);
    network_set_sort(&config->server.exempt);
    for (size_t i = 0; i < config->limits.count; i++)
        link_limit(loader, &config->limits.items[i]);
    check_verifying(loader);
}
