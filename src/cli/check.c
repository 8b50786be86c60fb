/* `check` creates nothing, so it only reads the store's files. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "app/route.h"
#include "cli/command.h"
#include "config/describe.h"
#include "limiter/charges.h"
#include "report/table.h"
#include "util/domain.h"
#include "util/endpoint.h"
#include "util/file.h"
#include "util/number.h"

static void print_patterns(const char *word, const struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        printf("  %s %s\n", word, patterns->items[i].text);
}

static void print_rates(struct arena *arena, const struct limit *limit)
{
    for (size_t i = 0; i < limit->allowances.count; i++) {
        const struct allowance *allowance = &limit->allowances.items[i];
        const struct rate ceiling = ceiling_rate(limit, allowance->rate);
        if (i > 0)
            printf("  plan %s: %s\n", allowance->plan,
                   describe_rate_fully(arena, &allowance->rate, limit->unit));
        if (limit->inventable && ceiling.amount > 0)
            printf("  %sat most %s from one address\n", i > 0 ? "  " : "",
                   describe_rate(arena, &ceiling, limit->unit));
    }
}

static void print_limit(struct arena *arena, const struct config *config, const struct limit *limit)
{
    const struct rate *rate = &limit->allowances.items[0].rate;
    print_toned(TONE_TITLE, arena_printf(arena, "limit %s", limit->name));
    printf(": %s", describe_limit(arena, limit));
    if (rate->amount > 0)
        printf(" (%s)", algorithm_names[rate->algorithm]);
    puts(limit->dry_run ? ", as a dry run" : "");
    if (limit->program != nullptr)
        printf("  for the program %s\n", limit->program);
    print_patterns("on", &limit->match);
    print_patterns("except", &limit->except);
    for (size_t i = 0; i < limit->instead_of.count; i++)
        printf("  instead of the limit %s\n", limit->instead_of.items[i]);
    print_rates(arena, limit);
    for (size_t i = 0; i < limit->costs.count; i++)
        printf("  %s costs %s\n", limit->costs.items[i].pattern.text,
               describe_number(arena, limit->costs.items[i].amount));
    if (limit->costs.has_rest)
        printf("  %s costs %s\n", limit->costs.count > 0 ? "the rest" : "each request",
               describe_number(arena, limit->costs.rest));
    if (limit->concurrent > 0)
        printf("  up to %s wait up to %s for a slot\n",
               describe_number(arena, min64(limit->slot_queue, config->server.max_waiting)),
               describe_duration(arena, limit->wait));
    if (limit->refund.count > 0)
        puts("  some responses give the charge back");
    if (limit->ban.duration > 0)
        printf("  a ban of %s after %s refused in one window\n",
               describe_duration(arena, limit->ban.duration),
               describe_number(arena, limit->ban.after));
}

/* Only those who claim it are looked up, so this says what a claim is. */
static void print_hosts(struct arena *arena, const struct plan *plan)
{
    if (plan->hosts.count == 0)
        return;
    print_toned(TONE_TITLE, arena_printf(arena, "plan %s", plan->name));
    puts(": robots that the DNS verifies");
    for (size_t i = 0; i < plan->hosts.count; i++)
        printf("  in %s, if their User-Agent has \"bot\", \"crawl\", \"spider\" or \"%s\"\n",
               plan->hosts.items[i], domain_base(plan->hosts.items[i]));
}

/* `at` is nullptr for what no one line is the cause of. */
[[gnu::format(printf, 2, 3)]]
static void note(const struct position *at, const char *format, ...)
{
    print_toned(TONE_WARNING, "note: ");
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    if (at != nullptr)
        printf(" (%s:%d)", at->file, at->line);
    putchar('\n');
}

static void note_costs(struct arena *arena, const struct limit *limit)
{
    const struct rate *rate = &limit->allowances.items[0].rate;
    const int64_t capacity = rate->algorithm == TOKEN_BUCKET ? rate->burst : rate->amount;
    int64_t highest = limit->costs.rest;
    for (size_t i = 0; i < limit->costs.count; i++)
        highest = max64(highest, limit->costs.items[i].amount);
    if (capacity > 0 && highest > capacity && rate->algorithm != LEAKY_BUCKET)
        note(&limit->position, "limit %s: a cost of %s can never fit in its rate", limit->name,
             describe_number(arena, highest));
}

static void note_stand_ins(const struct config *config, const struct limit *limit)
{
    for (size_t i = 0; i < limit->instead_of.count; i++) {
        if (config_limit(config, limit->instead_of.items[i]) == nullptr)
            note(&limit->instead_of_position,
                 "limit %s: there is no limit %s, so it takes the place of none", limit->name,
                 limit->instead_of.items[i]);
    }
}

static bool has_members(const struct invocation *invocation, const char *name,
                        const struct store_paths *paths)
{
    const struct config *config = invocation->limiter.config;
    for (size_t i = 0; i < config->plans.count; i++) {
        if (string_is(config->plans.items[i].name, name))
            return true;
    }
    return string_is(name, PLAN_ANONYMOUS) || string_is(name, PLAN_USER) ||
           registry_may_have_plan(paths, name);
}

/* Lists and templates may lie in the folder too. */
static void note_unread_files(const struct config *config)
{
    for (size_t i = 0; i < config->passed_over.count; i++) {
        const char *path = config->passed_over.items[i];
        if (!sources_include(&config->sources, path))
            note(nullptr, "%s is not read, as its name does not end in .ini", path);
    }
}

static void note_oddities(struct invocation *invocation, const struct store_paths *paths)
{
    const struct config *config = invocation->limiter.config;
    struct arena *arena = &invocation->arena;
    note_unread_files(config);
    if (config->limits.count == 0)
        note(nullptr, "there is no [limit], so every request passes");
    if (config->apps.count == 0)
        note(nullptr,
             "there is no [app], so fcgilimit can only decide for a web server or a script");
    for (size_t i = 0; i < config->limits.count; i++) {
        const struct limit *limit = &config->limits.items[i];
        note_costs(arena, limit);
        note_stand_ins(config, limit);
        if (config->apps.count == 0 && describe_needs_app(arena, limit) != nullptr)
            note(&limit->position, "limit %s: %s cannot work without an [app]", limit->name,
                 describe_needs_app(arena, limit));
        for (size_t j = 1; j < limit->allowances.count; j++) {
            const char *plan = limit->allowances.items[j].plan;
            if (config_plan_name(config, plan) == plan && !has_members(invocation, plan, paths))
                note(&limit->allowances.items[j].position,
                     "nobody is in plan %s yet: fcgilimit key add NAME --plan %s", plan, plan);
        }
    }
}

static bool can_run(const struct position *at, const char *setting, const char *path, int mode)
{
    if (access(path, mode) == 0)
        return true;
    fprintf(stderr, "%s:%d: %s = %s: %s; expected an executable program%s\n", at->file, at->line,
            setting, path, strerror(errno),
            strcmp(setting, "cgi") == 0 ? " or a folder of them" : "");
    return false;
}

static bool check_cgi(const struct app *app)
{
    struct stat status;
    const bool is_folder = stat(app->cgi, &status) == 0 && S_ISDIR(status.st_mode);
    printf(": the CGI %s %s\n", is_folder ? "programs in" : "program", app->cgi);
    bool sound = can_run(&app->position, "cgi", app->cgi,
                         route_interpreter(app, app->cgi) != nullptr ? F_OK : X_OK);
    for (size_t i = 0; i < app->interpreter.count; i++) {
        const struct interpreter *interpreter = &app->interpreter.items[i];
        printf("  *%s is run by %s\n", interpreter->suffix, interpreter->program);
        sound = can_run(&interpreter->position, "interpreter", interpreter->program, X_OK) && sound;
    }
    return sound;
}

static void check_fastcgi(const struct config *config, const struct app *app)
{
    printf(": the FastCGI app at %s\n", app->fastcgi);
    for (size_t i = 0; i < app->scripts.count; i++)
        printf("  for the scripts %s\n", app->scripts.items[i]);
    if (app == route_spare_app(config))
        printf("  for %s that no other app covers\n", *app->name != '\0' ? "PHP scripts" : "all");
    else if (app->scripts.count == 0)
        printf("  only where the web server sets FCGILIMIT_APP to %s\n", app->name);
    if (app->fastcgi[0] == '/' && access(app->fastcgi, F_OK) != 0)
        note(&app->position, "that socket is not there now; is the app running?");
    const char *unresolved = endpoint_resolve(app->fastcgi, &(struct endpoint){});
    if (unresolved != nullptr)
        note(&app->position, "%s; its requests get 502 until that changes", unresolved);
}

/* Returns whether it can be run. */
static bool check_app(struct invocation *invocation, const struct app *app)
{
    print_toned(TONE_TITLE,
                arena_printf(&invocation->arena, "app%s%s", *app->name ? " " : "", app->name));
    if (app->fastcgi != nullptr)
        check_fastcgi(invocation->limiter.config, app);
    const bool sound = app->cgi == nullptr || check_cgi(app);
    print_patterns("only on", &app->match);
    return sound;
}

/* nullptr if a store could be kept there. */
static const char *location_problem(struct arena *arena, const struct store_paths *paths)
{
    struct stat status;
    if (stat(paths->counters, &status) == 0 && !S_ISREG(status.st_mode))
        return "it is not a file; expected a name such as /var/lib/fcgilimit/state.db";
    const char *folder = paths->folder;
    while (stat(folder, &status) != 0 && errno != EACCES && strcmp(folder, "/") != 0)
        folder = path_folder(arena, folder);
    if (stat(folder, &status) == 0 && !S_ISDIR(status.st_mode))
        return arena_printf(arena, "%s is not a folder", folder);
    if (access(folder, W_OK) != 0 && errno == EROFS)
        return "it is on a read-only file system";
    struct text problem = {};
    return store_check(paths, &problem) ? nullptr : text_keep(&problem, arena);
}

static bool check_store(struct invocation *invocation, const struct store_paths *paths)
{
    const struct store_settings *settings = &invocation->limiter.config->store;
    struct arena *arena = &invocation->arena;
    const char *problem = location_problem(arena, paths);
    if (problem != nullptr) {
        fprintf(stderr, "%s:%d: path = %s: %s\n", settings->position.file, settings->position.line,
                settings->path, problem);
        return false;
    }
    print_toned(TONE_TITLE, "store");
    printf(": %s%s; on_error = %s\n", settings->path,
           settings->redis.url != nullptr ? ", with the rates shared through Redis" : "",
           on_error_names[settings->on_error]);
    struct stat folder;
    if (stat(paths->folder, &folder) != 0)
        note(&settings->position, "%s: %s; the workers must be able to make it or write to it",
             paths->folder, strerror(errno));
    else if (folder.st_uid == 0 && (folder.st_mode & (S_IWGRP | S_IWOTH)) == 0)
        note(&settings->position, "only root can write to %s; give it to the workers' user",
             paths->folder);
    if (registry_has_other_first_config(paths, settings))
        note(&settings->position, "another config used this store first. This one has counts and "
                                  "cookies of its own, and shares the API keys and manual bans");
    return true;
}

int command_check(struct invocation *invocation)
{
    const struct config *config = invocation->limiter.config;
    const struct store_paths paths = store_paths_of(&invocation->arena, config->store.path);
    for (size_t i = 0; i < config->files.count; i++) {
        print_toned(TONE_TITLE, "file");
        printf(": %s\n", config->files.items[i]);
    }
    bool sound = true;
    for (size_t i = 0; i < config->apps.count; i++)
        sound = check_app(invocation, &config->apps.items[i]) && sound;
    for (size_t i = 0; i < config->limits.count; i++)
        print_limit(&invocation->arena, config, &config->limits.items[i]);
    for (size_t i = 0; i < config->plans.count; i++)
        print_hosts(&invocation->arena, &config->plans.items[i]);
    sound = check_store(invocation, &paths) && sound;
    note_oddities(invocation, &paths);
    if (sound)
        print_toned(TONE_GOOD, "The config is valid.\n");
    return sound ? EX_OK : EX_CONFIG;
}
