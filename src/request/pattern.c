#include "request/pattern.h"

#include <string.h>

#include "request/form.h"
#include "request/glob.h"
#include "util/file.h"
#include "util/text.h"

/* Cuts off the next word. Spaces between double quotes belong to it, and the quotes go. */
static char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, " \t");
    char *in = word;
    char *out = word;
    for (bool quoted = false; *in != '\0' && (quoted || (*in != ' ' && *in != '\t')); in++) {
        if (*in == '"')
            quoted = !quoted;
        else
            *out++ = *in;
    }
    *rest = in + (*in != '\0');
    *out = '\0';
    return in > word ? word : nullptr;
}

static const char *parse_param_test(struct arena *arena, char *word, struct pattern *pattern)
{
    char *glob = strchr(word, ':') + 1;
    const char *name = strsep(&glob, "=");
    if (!string_consists_of(name, ALPHANUMERIC "-_"))
        return "expected a name and a value, as in header:User-Agent=*BadBot*";
    *ARENA_APPEND(arena, &pattern->params) = (struct value_test){
        .name = string_after(word, "env:") != nullptr ? name : header_param(arena, name),
        .glob = glob,
    };
    return nullptr;
}

static const char *parse_fields(struct arena *arena, char *query, struct pattern *pattern)
{
    for (char *glob; (glob = strsep(&query, "&;")) != nullptr;) {
        const bool absent = *glob == '!';
        char *name = strsep(&glob, "=") + absent;
        if (*name == '\0' || (absent && glob != nullptr))
            return "a field is written name, name=value or !name";
        percent_decode(name, true);
        if (glob != nullptr)
            percent_decode(glob, true);
        *ARENA_APPEND(arena, &pattern->fields) =
            (struct value_test){field_name(name), glob, absent};
    }
    return nullptr;
}

static const char *parse_location(struct arena *arena, char *word, struct pattern *pattern)
{
    if (pattern->path != nullptr || pattern->fields.count > 0)
        return "one path a line: repeat the setting for each";
    char *query = word;
    word = strsep(&query, "?");
    if (string_after(word, "http://") != nullptr || string_after(word, "https://") != nullptr)
        word = strchr(word, '/') + 2;
    char *slash = strchr(word, '/');
    if (slash == nullptr && *word != '\0')
        return "a path starts with a slash, as in /login";
    if (strpbrk(word, "^$\\") != nullptr || strstr(word, "/.*") != nullptr)
        return "patterns are not regular expressions: * is any text in a segment, ** any path";
    if (slash != nullptr && slash > word) {
        const size_t size = (size_t)(slash - word);
        pattern->host = arena_copy(arena, word, *word == '[' ? size : strcspn(word, ":/"));
        if (strpbrk(pattern->host, ".*[") == nullptr && !string_is(pattern->host, "localhost"))
            return "a path starts with a slash, or with a host such as example.org/";
    }
    if (slash != nullptr) {
        percent_decode(slash, false);
        path_normalize(slash);
        pattern->path = slash;
        pattern->segments = path_segments(slash);
    }
    return query != nullptr ? parse_fields(arena, query, pattern) : nullptr;
}

static const char *parse_methods(struct arena *arena, char *list, struct pattern *pattern)
{
    static const char *const known[] = {
        "GET",     "HEAD",     "POST",      "PUT",   "DELETE",     "PATCH", "OPTIONS", "TRACE",
        "CONNECT", "PROPFIND", "PROPPATCH", "MKCOL", "COPY",       "MOVE",  "LOCK",    "UNLOCK",
        "REPORT",  "SEARCH",   "QUERY",     "PURGE", "MKCALENDAR", nullptr};
    for (const char *method; (method = strsep(&list, ",")) != nullptr;) {
        if (*method == '\0')
            continue;
        if (string_index(method, known, strcasecmp) < 0)
            return arena_printf(arena,
                                "\"%s\" is not a method or a path: start a path with a slash, "
                                "and put a value with spaces in double quotes",
                                method);
        *ARENA_APPEND(arena, &pattern->methods) = method;
    }
    return nullptr;
}

const char *pattern_parse(struct arena *arena, const char *text, struct pattern *pattern)
{
    *pattern = (struct pattern){.text = arena_string(arena, text)};
    if (strlen(text) > GLOB_MAX)
        return "the pattern is too long";
    const char *problem = nullptr;
    char *rest = arena_string(arena, text);
    for (char *word; problem == nullptr && (word = next_word(&rest)) != nullptr;) {
        if (string_after(word, "header:") != nullptr || string_after(word, "env:") != nullptr)
            problem = parse_param_test(arena, word, pattern);
        else if (strpbrk(word, "/?") != nullptr)
            problem = parse_location(arena, word, pattern);
        else
            problem = parse_methods(arena, word, pattern);
    }
    const size_t tests = pattern->methods.count + pattern->params.count + pattern->fields.count;
    if (problem == nullptr && tests == 0 && pattern->path == nullptr)
        return "expected a pattern, such as /login";
    return problem;
}

const char *patterns_add(struct arena *arena, const char *text, struct patterns *patterns)
{
    const uint64_t shared = patterns->count > 0 ? patterns->shared_segments : UINT64_MAX;
    struct pattern *pattern = ARENA_APPEND(arena, patterns);
    const char *problem = pattern_parse(arena, text, pattern);
    patterns->shared_segments = shared & pattern->segments;
    return problem;
}

static bool method_matches(const struct pattern *pattern, const char *method)
{
    for (size_t i = 0; i < pattern->methods.count; i++) {
        const char *wanted = pattern->methods.items[i];
        if (string_is(wanted, method) || (string_is(wanted, "GET") && string_is(method, "HEAD")))
            return true;
    }
    return pattern->methods.count == 0;
}

struct tally {
    size_t seen;
    size_t matched;
};

static void tally_value(struct tally *tally, const struct value_test *test, const char *value)
{
    tally->seen++;
    tally->matched += test->glob == nullptr || glob_matches(test->glob, value);
}

static bool tally_passes(struct tally tally, const struct value_test *test, enum doubt doubt)
{
    if (test->absent)
        return tally.seen == 0;
    return tally.matched > 0 && (doubt == DOUBT_MATCHES || tally.matched == tally.seen);
}

static bool param_passes(const struct value_test *test, const struct request *request,
                         enum doubt doubt)
{
    struct tally tally = {};
    size_t cursor = 0;
    for (const char *value;
         (value = request_next_param(request, test->name, &cursor)) != nullptr;) {
        if (*value != '\0')
            tally_value(&tally, test, value);
    }
    /* "header:User-Agent=" is how one asks for a header that is empty or missing. */
    if (tally.seen == 0)
        return test->glob != nullptr && *test->glob == '\0';
    return tally_passes(tally, test, doubt);
}

static bool field_passes(const struct value_test *test, const struct form *form, enum doubt doubt)
{
    if (form->in_doubt)
        return doubt == DOUBT_MATCHES;
    struct tally tally = {};
    for (size_t i = 0; i < form->fields.count; i++) {
        if (field_is_named(form->fields.items[i].name, test->name))
            tally_value(&tally, test, form->fields.items[i].value);
    }
    return tally_passes(tally, test, doubt);
}

bool pattern_matches(const struct pattern *pattern, struct request *request, const char *path,
                     enum doubt doubt)
{
    if ((pattern->path != nullptr && !glob_covers(pattern->path, path)) ||
        !method_matches(pattern, request->method) ||
        (pattern->host != nullptr && !glob_matches(pattern->host, request_host(request))))
        return false;
    for (size_t i = 0; i < pattern->params.count; i++) {
        if (!param_passes(&pattern->params.items[i], request, doubt))
            return false;
    }
    /* Fields come last, so that a body is read only when all else holds. */
    for (size_t i = 0; i < pattern->fields.count; i++) {
        if (!field_passes(&pattern->fields.items[i], request_form(request), doubt))
            return false;
    }
    return true;
}

bool patterns_match(const struct patterns *patterns, struct request *request, const char *path,
                    enum doubt doubt)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (pattern_matches(&patterns->items[i], request, path, doubt))
            return true;
    }
    return false;
}
