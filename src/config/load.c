/* From the files' lines to a config, with every fault reported. */
#include <assert.h>
#include <string.h>

#include "config/lines.h"
#include "config/settings.h"
#include "util/file.h"
#include "util/number.h"

enum { ERRORS_MAX = 100, APPS_MAX = 256, LIMITS_MAX = 256, PLANS_MAX = 64 };

static const char *const section_names[] = {"server", "store", "app", "limit", "plan", nullptr};

static struct position at_line(const struct loader *loader, int line)
{
    return (struct position){loader->title.file, line};
}

void loader_error(struct loader *loader, struct position position, const char *format, ...)
{
    assert(position.file != nullptr && position.line > 0);
    loader->section_has_errors = true;
    if (++loader->error_count > ERRORS_MAX)
        return;
    struct text message = {};
    text_printf(&message, "%s:%d: ", position.file, position.line);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    text_printable(&loader->config->errors, message.bytes, "");
    text_put(&loader->config->errors, "\n");
    text_free(&message);
}

static const struct setting *find_setting(enum section section, const char *name)
{
    for (const struct setting *setting = settings; setting->name != nullptr; setting++) {
        if (setting->section == section && string_is(setting->name, name))
            return setting;
    }
    return nullptr;
}

struct position loader_position(const struct loader *loader, const char *name)
{
    const struct setting *setting = find_setting(loader->section, name);
    assert(setting != nullptr);
    return at_line(loader, loader->setting_lines[setting - settings]);
}

static const char *apply(struct loader *loader, void *target, struct input input, const char *value)
{
    input.config = loader->config;
    input.arena = &loader->config->arena;
    input.folder = loader->folder;
    input.value = arena_string(input.arena, value);
    return input.setting->parse(&input, (char *)target + input.setting->offset);
}

static void apply_presets(struct loader *loader, enum section section, void *target)
{
    for (const struct setting *setting = settings; setting->name != nullptr; setting++) {
        if (setting->section == section && setting->preset != nullptr)
            apply(loader, target, (struct input){.setting = setting}, setting->preset);
    }
}

/* Returns the struct of a new section that there can be several of, or nullptr past their limit. */
static void *add_named(struct loader *loader, enum section section, const char *name)
{
    struct config *config = loader->config;
    struct arena *arena = &config->arena;
    if (section == SECTION_APP && config->apps.count < APPS_MAX) {
        struct app *app = ARENA_APPEND(arena, &config->apps);
        app->name = name;
        return app;
    }
    if (section == SECTION_PLAN && config->plans.count < PLANS_MAX) {
        struct plan *plan = ARENA_APPEND(arena, &config->plans);
        plan->name = name;
        return plan;
    }
    if (section != SECTION_LIMIT || config->limits.count == LIMITS_MAX)
        return nullptr;
    struct limit *limit = ARENA_APPEND(arena, &config->limits);
    limit->name = name;
    limit->position = loader->title;
    ARENA_APPEND(arena, &limit->allowances)->plan = nullptr;
    return limit;
}

/* Returns nullptr, or what is wrong with the title. */
static const char *open_section(struct loader *loader, enum section section, const char *name)
{
    struct config *config = loader->config;
    if (section < SECTION_APP && *name != '\0')
        return "this section takes no name";
    if (section == SECTION_LIMIT && *name == '\0')
        name = "default";
    if ((*name != '\0' || section == SECTION_PLAN) && !name_is_valid(name))
        return "a name has 1 to 32 letters, digits, \"-\", \"_\" or \".\", as in [plan paid]";

    const char *title = arena_printf(&config->arena, "%s %s", section_names[section], name);
    for (size_t i = 0; i < loader->titles.count; i++) {
        const struct title *other = &loader->titles.items[i];
        if (string_is(other->text, title))
            return arena_printf(&config->arena, "there is such a section already, at %s:%d; %s",
                                other->position.file, other->position.line,
                                section < SECTION_APP
                                    ? "merge the two"
                                    : "merge the two, or name this one differently");
    }
    if (section < SECTION_APP) {
        loader->target = section == SECTION_SERVER ? (void *)&config->server : &config->store;
    } else {
        loader->target = add_named(loader, section, strchr(title, ' ') + 1);
        if (loader->target == nullptr)
            return "a config can have 256 limits, 256 apps and 64 plans";
        apply_presets(loader, section, loader->target);
    }
    *ARENA_APPEND(&config->arena, &loader->titles) = (struct title){title, loader->title};
    loader->section = section;
    return nullptr;
}

static void on_section(struct loader *loader, int line, const char *title)
{
    finish_section(loader);
    loader->section = SECTIONS;
    loader->title.line = line;
    loader->section_has_errors = false;
    memset(loader->setting_lines, 0, sizeof loader->setting_lines);

    char *name = arena_string(&loader->config->arena, title);
    const int section = string_index(strsep(&name, " \t:"), section_names, strcasecmp);
    const char *problem = "expected [server], [store], [app], [limit NAME] or [plan NAME]";
    if (section >= 0)
        problem = open_section(loader, (enum section)section,
                               name ? line_unquote(string_trim(name)) : "");
    if (problem != nullptr)
        loader_error(loader, loader->title, "[%s]: %s", title, problem);
}

static void report_unknown(struct loader *loader, struct position position, const char *key)
{
    struct text advice = {};
    for (enum section other = SECTION_SERVER; other < SECTIONS && advice.size == 0; other++) {
        if (find_setting(other, key) != nullptr)
            text_printf(&advice, "it belongs in [%s]", section_names[other]);
    }
    const bool belongs_elsewhere = advice.size > 0;
    for (const struct setting *known = settings; known->name != nullptr; known++) {
        if (known->section == loader->section && !belongs_elsewhere)
            text_printf(&advice, "%s%s", advice.size > 0 ? ", " : "it has ", known->name);
    }
    loader_error(loader, position, "[%s] has no setting \"%s\"; %s", section_names[loader->section],
                 key, advice.bytes);
    text_free(&advice);
}

/* Returns nullptr, or what would be right. */
static const char *take_setting(struct loader *loader, struct input input, const char *value)
{
    const struct setting *setting = input.setting;
    int *first_line = &loader->setting_lines[setting - settings];
    if (input.plan != nullptr && !setting->by_plan)
        return "only rate and burst can be set for a plan";
    if (input.plan != nullptr && !name_is_valid(input.plan))
        return "expected a plan's name after the dot, as in rate.paid";
    if (*first_line > 0 && !setting->repeats && !setting->by_plan)
        return arena_printf(&loader->config->arena, "line %d has set it already; keep one",
                            *first_line);
    if (*first_line == 0 && setting->position_offset > 0)
        *(struct position *)((char *)loader->target + setting->position_offset) = input.position;
    if (*first_line == 0)
        *first_line = input.position.line;
    if (value[strspn(value, ", \t")] == '\0')
        return "the value is missing; give one, or remove the line";
    return apply(loader, loader->target, input, value);
}

static void on_setting(struct loader *loader, struct position position, const char *key,
                       const char *value)
{
    if (loader->title.line == 0)
        loader_error(loader, position, "\"%s\" needs a section above it, such as [limit NAME]",
                     key);
    if (loader->section == SECTIONS)
        return;

    char *plan = arena_string(&loader->config->arena, key);
    char *name = strsep(&plan, ".");
    for (char *c = name; (c = strpbrk(c, "- ")) != nullptr;)
        *c = '_';
    const struct setting *setting = find_setting(loader->section, name);
    if (setting == nullptr) {
        report_unknown(loader, position, name);
        return;
    }
    const char *problem = take_setting(
        loader, (struct input){.setting = setting, .plan = plan, .position = position}, value);
    if (problem != nullptr && (setting->secret || *value == '\0'))
        loader_error(loader, position, "%s: %s", key, problem);
    else if (problem != nullptr)
        loader_error(loader, position, "%s = %.100s: %s", key, value, problem);
}

static void load_lines(struct loader *loader, const char *content)
{
    for (struct lines lines = {.rest = content}; lines_next(&lines);) {
        if (lines.title != nullptr)
            on_section(loader, lines.number, lines.title);
        else if (lines.key != nullptr)
            on_setting(loader, at_line(loader, lines.number), lines.key, lines.value);
        else
            loader_error(loader, at_line(loader, lines.number), "%s", lines.problem);
        loader->section_has_lines = lines.title == nullptr;
    }
    finish_section(loader);
}

static void report_unreadable(struct loader *loader, const char *path, const char *problem)
{
    loader->error_count++;
    text_printable(&loader->config->errors, path, "");
    text_printf(&loader->config->errors, ": cannot read the config: %s\n", problem);
}

static void load_file(struct loader *loader, const char *path)
{
    struct config *config = loader->config;
    const char *absolute = path_absolute(&config->arena, path);
    *ARENA_APPEND(&config->arena, &config->files) = path;
    loader->folder = path_folder(&config->arena, absolute);
    loader->section = SECTIONS;
    loader->title = (struct position){path, 0};
    const char *problem = nullptr;
    const char *content = sources_read(&config->arena, &config->sources, absolute, &problem);
    if (content != nullptr)
        load_lines(loader, content);
    else
        report_unreadable(loader, path, problem);
}

static size_t size_without_ini(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot != nullptr && string_is(dot, ".ini") ? (size_t)(dot - name) : strlen(name);
}

/* The folder of NAME.ini is NAME.d. */
static void load_folder(struct loader *loader, const char *main_file)
{
    struct config *config = loader->config;
    struct arena *arena = &config->arena;
    config->folder = arena_printf(arena, "%.*s.d", (int)size_without_ini(main_file), main_file);
    const char *problem = nullptr;
    const struct strings names =
        sources_list(arena, &config->sources, path_absolute(arena, config->folder), &problem);
    if (problem != nullptr)
        report_unreadable(loader, config->folder, problem);
    for (size_t i = 0; i < names.count; i++) {
        const char *path = arena_printf(arena, "%s/%s", config->folder, names.items[i]);
        if (size_without_ini(path) < strlen(path))
            load_file(loader, path);
        else
            *ARENA_APPEND(arena, &config->passed_over) = path;
    }
}

struct config *config_load(const char *path, const struct text *bundle)
{
    struct config *config = alloc_zeroed(1, sizeof *config);
    struct loader loader = {.config = config, .folder = "/"};
    apply_presets(&loader, SECTION_SERVER, &config->server);
    apply_presets(&loader, SECTION_STORE, &config->store);
    path = arena_string(&config->arena, path);
    config->store.position = (struct position){path, 1};

    config->sources.bundle = bundle;
    load_file(&loader, path);
    const char *absolute = config->sources.items[0].path;
    config->store.config_id = hash_bytes(0, absolute, strlen(absolute)) | 1;
    load_folder(&loader, path);
    config->sources.bundle = nullptr;
    finish_config(&loader);
    if (loader.error_count > ERRORS_MAX)
        text_printf(&config->errors, "%s: and %d more errors\n", path,
                    loader.error_count - ERRORS_MAX);
    return config;
}
