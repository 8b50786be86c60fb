/* `check` creates nothing, so it looks at the store's files only through the file system. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "app/route.h"
#include "cli/command.h"
#include "config/describe.h"
#include "limiter/charges.h"
#include "report/table.h"
#include "util/file.h"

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

static void print_limit(struct arena *arena, const struct limit *limit)
{
    const struct rate *rate = &limit->allowances.items[0].rate;
    print_toned(TONE_TITLE, arena_printf(arena, "limit %s", limit->name));
    printf(": %s", describe_limit(arena, limit));
    if (rate->amount > 0)
        printf(" (%s)", algorithm_names[rate->algorithm]);
    puts(limit->dry_run ? ", as a dry run" : "");
    if (limit->program != NULL)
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
        printf("  up to %s wait up to %s for a slot\n", describe_number(arena, limit->slot_queue),
               describe_duration(arena, limit->wait));
    if (limit->refund.count > 0)
        puts("  some responses give the charge back");
    if (limit->ban.duration > 0)
        printf("  a ban of %s after %s refused in one window\n",
               describe_duration(arena, limit->ban.duration),
               describe_number(arena, limit->ban.after));
}

static void note(const char *text)
{
    print_toned(TONE_WARNING, "note: ");
    puts(text);
}

static void note_costs(struct arena *arena, const struct limit *limit)
{
    const struct rate *rate = &limit->allowances.items[0].rate;
    const int64_t capacity = rate->algorithm == TOKEN_BUCKET ? rate->burst : rate->amount;
    int64_t highest = limit->costs.rest;
    for (size_t i = 0; i < limit->costs.count; i++)
        highest = limit->costs.items[i].amount > highest ? limit->costs.items[i].amount : highest;
    if (capacity > 0 && highest > capacity && rate->algorithm != LEAKY_BUCKET)
        note(arena_printf(arena, "limit %s: a cost of %s can never fit in its rate", limit->name,
                          describe_number(arena, highest)));
}

static void note_stand_ins(struct arena *arena, const struct config *config,
                           const struct limit *limit)
{
    for (size_t i = 0; i < limit->instead_of.count; i++) {
        if (config_limit(config, limit->instead_of.items[i]) == NULL)
            note(arena_printf(arena,
                              "limit %s: there is no limit %s, so it takes the place of none",
                              limit->name, limit->instead_of.items[i]));
    }
}

static bool has_members(const struct invocation *invocation, const char *name,
                        const struct store_paths *place)
{
    const struct config *config = invocation->limiter.config;
    for (size_t i = 0; i < config->plans.count; i++) {
        if (string_is(config->plans.items[i].name, name))
            return true;
    }
    return string_is(name, PLAN_ANONYMOUS) || string_is(name, PLAN_USER) ||
           registry_may_have_plan(place, name);
}

/* Lists and templates may lie in the folder too. */
static void note_unread_files(struct arena *arena, const struct config *config)
{
    for (size_t i = 0; i < config->passed_over.count; i++) {
        const char *path = config->passed_over.items[i];
        if (!sources_include(&config->sources, path))
            note(arena_printf(arena, "%s is not read, as its name does not end in .ini", path));
    }
}

static void note_oddities(struct invocation *invocation, const struct store_paths *place)
{
    const struct config *config = invocation->limiter.config;
    struct arena *arena = &invocation->arena;
    note_unread_files(arena, config);
    if (config->limits.count == 0)
        note("there is no [limit], so every request passes");
    if (config->apps.count == 0)
        note("there is no [app], so fcgilimit can only decide for a web server or a script");
    for (size_t i = 0; i < config->limits.count; i++) {
        const struct limit *limit = &config->limits.items[i];
        note_costs(arena, limit);
        note_stand_ins(arena, config, limit);
        if (config->apps.count == 0 && describe_needs_app(arena, limit) != NULL)
            note(arena_printf(arena, "limit %s: %s cannot work without an [app]", limit->name,
                              describe_needs_app(arena, limit)));
        for (size_t j = 1; j < limit->allowances.count; j++) {
            const char *plan = limit->allowances.items[j].plan;
            if (config_plan_name(config, plan) == plan && !has_members(invocation, plan, place))
                note(arena_printf(arena,
                                  "nobody is in plan %s yet: fcgilimit key add NAME --plan %s",
                                  plan, plan));
        }
    }
}

static bool can_run(const struct app *app, const char *setting, const char *path, int mode)
{
    if (access(path, mode) == 0)
        return true;
    fprintf(stderr, "%s:%d: %s = %s: %s; expected an executable program%s\n", app->position.file,
            app->position.line, setting, path, strerror(errno),
            path == app->cgi ? " or a folder of them" : "");
    return false;
}

static bool check_cgi(const struct app *app)
{
    struct stat status;
    const bool is_folder = stat(app->cgi, &status) == 0 && S_ISDIR(status.st_mode);
    printf(": the CGI %s %s\n", is_folder ? "programs in" : "program", app->cgi);
    bool sound =
        can_run(app, "cgi", app->cgi, route_interpreter(app, app->cgi) != NULL ? F_OK : X_OK);
    for (size_t i = 0; i < app->interpreter.count; i++) {
        const struct interpreter *interpreter = &app->interpreter.items[i];
        printf("  *%s is run by %s\n", interpreter->suffix, interpreter->program);
        sound = can_run(app, "interpreter", interpreter->program, X_OK) && sound;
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
        note("that socket is not there now; is the app running?");
}

/* Returns whether it can be run. */
static bool check_app(struct invocation *invocation, const struct app *app)
{
    print_toned(TONE_TITLE,
                arena_printf(&invocation->arena, "app%s%s", *app->name ? " " : "", app->name));
    if (app->fastcgi != NULL)
        check_fastcgi(invocation->limiter.config, app);
    const bool sound = app->cgi == NULL || check_cgi(app);
    print_patterns("only on", &app->match);
    return sound;
}

/* NULL if a store could be kept there. */
static const char *place_problem(struct arena *arena, const struct store_paths *place)
{
    struct stat status;
    if (stat(place->counters, &status) == 0 && !S_ISREG(status.st_mode))
        return "it is not a file; expected a name such as /var/lib/fcgilimit/state.db";
    const char *folder = place->folder;
    while (stat(folder, &status) != 0 && errno != EACCES && strcmp(folder, "/") != 0)
        folder = path_folder(arena, folder);
    if (stat(folder, &status) == 0 && !S_ISDIR(status.st_mode))
        return arena_printf(arena, "%s is not a folder", folder);
    if (access(folder, W_OK) != 0 && errno == EROFS)
        return "it is on a read-only file system";
    return NULL;
}

static bool check_store(struct invocation *invocation, const struct store_paths *place)
{
    const struct store_settings *settings = &invocation->limiter.config->store;
    struct arena *arena = &invocation->arena;
    const char *problem = place_problem(arena, place);
    if (problem != NULL) {
        fprintf(stderr, "%s:%d: path = %s: %s\n", settings->position.file, settings->position.line,
                settings->path, problem);
        return false;
    }
    print_toned(TONE_TITLE, "store");
    printf(": %s%s; on_error = %s\n", settings->path,
           settings->redis.url != NULL ? ", with the rates shared through Redis" : "",
           on_error_names[settings->on_error]);
    struct stat folder;
    if (stat(place->folder, &folder) != 0)
        note(arena_printf(arena, "%s: %s; the workers must be able to make it or write to it",
                          place->folder, strerror(errno)));
    else if (folder.st_uid == 0 && (folder.st_mode & (S_IWGRP | S_IWOTH)) == 0)
        note(arena_printf(arena, "only root can write to %s; give it to the workers' user",
                          place->folder));
    return true;
}

int command_check(struct invocation *invocation)
{
    const struct config *config = invocation->limiter.config;
    const struct store_paths place = store_paths_of(&invocation->arena, config->store.path);
    for (size_t i = 0; i < config->files.count; i++) {
        print_toned(TONE_TITLE, "file");
        printf(": %s\n", config->files.items[i]);
    }
    bool sound = true;
    for (size_t i = 0; i < config->apps.count; i++)
        sound = check_app(invocation, &config->apps.items[i]) && sound;
    for (size_t i = 0; i < config->limits.count; i++)
        print_limit(&invocation->arena, &config->limits.items[i]);
    sound = check_store(invocation, &place) && sound;
    note_oddities(invocation, &place);
    if (sound)
        print_toned(TONE_GOOD, "The config is valid.\n");
    return sound ? EX_OK : EX_CONFIG;
}
