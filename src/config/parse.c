/* How each type of setting is read: the `parse` members of the table in settings.c. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/describe.h"
#include "config/lines.h"
#include "config/settings.h"
#include "config/template.h"
#include "config/value.h"
#include "request/field.h"
#include "request/glob.h"
#include "util/domain.h"
#include "util/file.h"

/* Cuts off a list's next item, which may be in double quotes. nullptr at the end. */
static char *next_item(char **rest)
{
    char *item = *rest + strspn(*rest, ", \t");
    if (*item == '\0')
        return nullptr;
    const bool quoted = *item == '"';
    item += quoted;
    char *end = item + strcspn(item, quoted ? "\"" : ", \t");
    *rest = end + (*end != '\0');
    *end = '\0';
    return item;
}

/* The place of `word` among `names`, or -1. A space or "_" may stand for "-". */
static int find_word(char *word, const char *const *names)
{
    for (char *c = word; (c = strpbrk(c, " _")) != nullptr;)
        *c = '-';
    return string_index(word, names, strcasecmp);
}

/* "expected a, b or c" */
static const char *expected_one_of(struct arena *arena, const char *const *names)
{
    const char *problem = arena_printf(arena, "expected %s", names[0]);
    for (size_t i = 1; names[i] != nullptr; i++)
        problem = arena_printf(arena, "%s%s%s", problem, names[i + 1] ? ", " : " or ", names[i]);
    return problem;
}

const char *parse_choice(const struct input *input, void *field)
{
    const int choice = find_word(input->value, input->setting->choices);
    *(int *)field = choice >= 0 ? choice : 0;
    return choice >= 0 ? nullptr : expected_one_of(input->arena, input->setting->choices);
}

const char *parse_status(const struct input *input, void *field)
{
    static const char *const names[] = {"429", "503", "403", nullptr};
    *(int *)field = (int)strtol(input->value, nullptr, 10);
    return find_word(input->value, names) >= 0 ? nullptr : expected_one_of(input->arena, names);
}

const char *parse_switch(const struct input *input, void *field)
{
    static const char *const names[] = {"no", "yes", "false", "true", "off",
                                        "on", "0",   "1",     nullptr};
    const int choice = find_word(input->value, names);
    *(bool *)field = choice % 2 == 1;
    return choice >= 0 ? nullptr : "expected yes or no";
}

const char *parse_header_styles(const struct input *input, void *field)
{
    static const char *const names[] = {"ietf", "legacy", "none", nullptr};
    unsigned *styles = field;
    char *rest = input->value;
    for (char *word; (word = next_item(&rest)) != nullptr;) {
        const int choice = find_word(word, names);
        if (choice < 0)
            return expected_one_of(input->arena, names);
        *styles |= 1U << choice;
    }
    return *styles > HEADERS_NONE ? "none stands alone" : nullptr;
}

const char *parse_number(const struct input *input, void *field)
{
    const struct setting *setting = input->setting;
    int64_t *number = field;
    const char *problem = value_amount(input->value, number);
    if (problem != nullptr || (*number >= setting->lowest && *number <= setting->highest))
        return problem;
    return arena_printf(input->arena, "expected a number from %" PRId64 " to %" PRId64,
                        setting->lowest, setting->highest);
}

const char *parse_concurrent(const struct input *input, void *field)
{
    *(int64_t *)field = CONCURRENT_AUTO;
    const char *problem = string_is(input->value, "auto") ? nullptr : parse_number(input, field);
    return problem != nullptr ? arena_printf(input->arena, "%s, or auto", problem) : nullptr;
}

const char *parse_duration(const struct input *input, void *field)
{
    const struct setting *setting = input->setting;
    int64_t *duration = field;
    const char *problem = value_duration(input->value, duration);
    if (problem != nullptr || (*duration >= setting->lowest && *duration <= setting->highest))
        return problem;
    return arena_printf(input->arena, "expected a time from %s to %s",
                        describe_duration(input->arena, setting->lowest),
                        describe_duration(input->arena, setting->highest));
}

const char *parse_path(const struct input *input, void *field)
{
    if (input->value[0] == '~')
        return "write the path in full: ~ is another folder for each user";
    *(const char **)field = path_resolve(input->arena, input->folder, input->value);
    return nullptr;
}

const char *parse_string(const struct input *input, void *field)
{
    *(const char **)field = input->value;
    return nullptr;
}

const char *parse_words(const struct input *input, void *field)
{
    char *rest = input->value;
    for (const char *word; (word = next_item(&rest)) != nullptr;)
        *ARENA_APPEND(input->arena, (struct strings *)field) = word;
    return nullptr;
}

const char *parse_hosts(const struct input *input, void *field)
{
    char *rest = input->value;
    for (char *word; (word = next_item(&rest)) != nullptr;) {
        /* Owners write their domains as *.example.org, .example.org and example.org. too. */
        const char *below = string_after(word, "*.");
        char *host = arena_string(input->arena, below != nullptr ? below : word + (*word == '.'));
        for (char *c = host; *c != '\0'; c++)
            *c = *c == '.' && c[1] == '\0' ? (char)'\0' : ascii_lower(*c);
        if (!domain_is_valid(host))
            return arena_printf(input->arena, "\"%s\" is not a domain such as crawl.example.org",
                                word);
        *ARENA_APPEND(input->arena, (struct strings *)field) = host;
    }
    return nullptr;
}

const char *parse_glob(const struct input *input, void *field)
{
    /* A bare name, as in cgit.cgi, is that file in any folder. */
    const bool is_bare = *input->value != '/' && *input->value != '*';
    const char *glob = arena_printf(input->arena, "%s%s", is_bare ? "*/" : "", input->value);
    *(const char **)field = glob;
    return strlen(glob) <= GLOB_MAX ? nullptr : "it is too long";
}

const char *parse_scripts(const struct input *input, void *field)
{
    if (*input->value != '/')
        return "expected a whole path, such as /srv/wiki or /srv/www/**/*.php";
    return parse_path(input, ARENA_APPEND(input->arena, (struct strings *)field));
}

const char *parse_interpreter(const struct input *input, void *field)
{
    char *rest = input->value;
    const char *suffix = next_item(&rest);
    const char *program = next_item(&rest);
    if (program != nullptr &&
        strcmp(program, "=>") == 0) /* as it stands in lighttpd's cgi.assign */
        program = next_item(&rest);
    if (program == nullptr || *program != '/' || next_item(&rest) != nullptr)
        return "expected the end of a file's name and a program, as in .pl /usr/bin/perl";
    *ARENA_APPEND(input->arena, (struct interpreters *)field) =
        (struct interpreter){suffix + (*suffix == '*'), program, input->position};
    return nullptr;
}

const char *parse_env(const struct input *input, void *field)
{
    char *value = input->value;
    const char *name = string_trim(strsep(&value, "="));
    if (value == nullptr || *name == '\0' || strpbrk(name, " \t") != nullptr)
        return "expected NAME=value";
    *ARENA_APPEND(input->arena, (struct strings *)field) =
        arena_printf(input->arena, "%s=%s", name, line_unquote(string_trim(value)));
    return nullptr;
}

static bool is_token(const char *name)
{
    return *name != '\0' && strpbrk(name, " \t:,;=") == nullptr;
}

const char *parse_header_name(const struct input *input, void *field)
{
    const char *header = string_after(input->value, "HTTP_");
    *(const char **)field = header_param(input->arena, header != nullptr ? header : input->value);
    return is_token(input->value) ? nullptr : "expected one header's name, such as X-Forwarded-For";
}

static const char *read_file(const struct input *input, const char *name, const char **content)
{
    const char *path = path_resolve(input->arena, input->folder, name);
    const char *problem = nullptr;
    *content = sources_read(input->arena, &input->config->sources, path, &problem);
    return problem != nullptr ? arena_printf(input->arena, "cannot read %s: %s", path, problem)
                              : nullptr;
}

const char *parse_template(const struct input *input, void *field)
{
    const char *problem = read_file(input, input->value, field);
    return problem != nullptr ? problem
                              : template_check(input->arena, input->value, *(const char **)field);
}

static const char *add_network(const struct input *input, const char *word, struct network_set *set)
{
    struct network network;
    if (!network_parse(word, &network))
        return arena_printf(input->arena,
                            "\"%s\" is not an address or a range such as 192.0.2.0/24", word);
    *ARENA_APPEND(input->arena, set) = network;
    return nullptr;
}

static const char *add_networks_from(const struct input *input, const char *name,
                                     struct network_set *set)
{
    const char *content = nullptr;
    const char *problem = read_file(input, name, &content);
    char *lines = problem == nullptr ? arena_string(input->arena, content) : nullptr;
    for (int number = 1; lines != nullptr; number++) {
        char *rest = line_strip(strsep(&lines, "\n"));
        for (const char *word; (word = next_item(&rest)) != nullptr;) {
            if ((problem = add_network(input, word, set)) != nullptr)
                return arena_printf(input->arena, "%s:%d: %s", name, number, problem);
        }
    }
    return problem;
}

const char *parse_networks(const struct input *input, void *field)
{
    const char *problem = nullptr;
    char *rest = input->value;
    for (const char *word; problem == nullptr && (word = next_item(&rest)) != nullptr;) {
        if (*word == '@')
            problem = add_networks_from(input, word + 1, field);
        else if (!string_is(word, "none"))
            problem = add_network(input, word, field);
    }
    return problem;
}

const char *parse_redis(const struct input *input, void *field)
{
    if (!HAVE_HIREDIS)
        return "this fcgilimit was built without hiredis";
    return value_redis(input->arena, input->folder, input->value, field);
}

const char *parse_pattern(const struct input *input, void *field)
{
    return patterns_add(input->arena, input->value, field);
}

const char *parse_response_tests(const struct input *input, void *field)
{
    return response_tests_parse(input->arena, input->value, field);
}

const char *parse_ban(const struct input *input, void *field)
{
    return value_ban(input->value, field);
}

const char *parse_per(const struct input *input, void *field)
{
    struct per *per = field;
    char *rest = input->value;
    for (char *name; (name = next_item(&rest)) != nullptr;) {
        if (strcmp(name, "+") == 0)
            continue;
        struct per_part part = {.text = arena_string(input->arena, name), .name = ""};
        const int kind = find_word(strsep(&name, ":"), per_names);
        if (kind < 0 || (kind >= PER_HEADER) != (name != nullptr) ||
            (name != nullptr && !is_token(name)))
            return "expected client, ip, net, user, fingerprint, all, header:NAME, cookie:NAME, "
                   "env:NAME or param:NAME";
        part.kind = (enum per_kind)kind;
        if (kind == PER_HEADER)
            part.name = header_param(input->arena, name);
        else if (name != nullptr)
            part.name = kind == PER_PARAM ? field_name(name) : name;
        *ARENA_APPEND(input->arena, per) = part;
    }
    return per->count <= PER_PARTS_MAX ? nullptr : "at most 4 words can be combined";
}

static struct allowance *allowance_for(const struct input *input, struct allowances *allowances)
{
    if (input->plan == nullptr)
        return &allowances->items[0];
    for (size_t i = 1; i < allowances->count; i++) {
        if (string_is(allowances->items[i].plan, input->plan))
            return &allowances->items[i];
    }
    struct allowance *allowance = ARENA_APPEND(input->arena, allowances);
    allowance->plan = input->plan;
    return allowance;
}

const char *parse_rate(const struct input *input, void *field)
{
    struct allowance *allowance = allowance_for(input, field);
    if (allowance->has_rate)
        return "this section has set it already; a second rate needs a [limit] of its own";
    allowance->has_rate = true;
    allowance->position = input->position;
    return value_rate(input->value, allowance);
}

const char *parse_burst(const struct input *input, void *field)
{
    struct allowance *allowance = allowance_for(input, field);
    if (allowance->has_burst)
        return "this section has set it already";
    allowance->has_burst = true;
    if (!allowance->has_rate)
        allowance->position = input->position;
    return parse_number(input, &allowance->rate.burst);
}

const char *parse_cost(const struct input *input, void *field)
{
    struct costs *costs = field;
    char *pattern = input->value;
    int64_t amount = 0;
    if (value_amount(strsep(&pattern, " \t"), &amount) != nullptr)
        return "expected a whole number and then a pattern, as in 5 /search";
    if (pattern == nullptr) {
        const bool again = costs->has_rest;
        costs->has_rest = true;
        costs->rest = amount;
        return again ? "only one cost can be without a pattern" : nullptr;
    }
    struct cost *cost = ARENA_APPEND(input->arena, costs);
    cost->amount = amount;
    return pattern_parse(input->arena, string_trim(pattern), &cost->pattern);
}
