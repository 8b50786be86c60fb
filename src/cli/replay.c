#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "replay/log_reader.h"
#include "replay/replay.h"
#include "replay/sorter.h"
#include "util/json.h"
#include "util/number.h"

enum {
    SORT_MEMORY = 32 * 1024 * 1024,
    UNREADABLE_NAMED = 5,
    LINES_PER_PROGRESS = 1 << 15,
    BAR_WIDTH = 40,
};

struct replaying {
    const struct invocation *invocation;
    struct replay replay;
    struct sorter *sorter;
    struct text scratch;
    int64_t lines;
    bool shows_progress;
};

static void show_progress(const struct replaying *replaying, const char *phase, int64_t done,
                          int64_t all)
{
    static const char bar[BAR_WIDTH + 1] = "########################################";
    if (!replaying->shows_progress)
        return;
    const int filled = all > 0 ? (int)(min64(done, all) * BAR_WIDTH / all) : 0;
    fprintf(stderr, "%-10s[%-*.*s] %3d%%\r", phase, BAR_WIDTH, filled, bar,
            filled * 100 / BAR_WIDTH);
}

static void clear_progress(const struct replaying *replaying)
{
    if (replaying->shows_progress)
        fputs("\033[K", stderr);
}

static int fail_of_sorting(int error)
{
    return fail(EX_IOERR, "cannot sort in $TMPDIR or /var/tmp: %s", strerror(error));
}

/* Returns nullptr, or why the line cannot be read. */
static const char *date_line(struct replaying *replaying, struct dated_line *line, size_t size)
{
    if (size > LOG_LINE_MAX)
        return "it is longer than 128 KiB";
    struct access access;
    text_clear(&replaying->scratch);
    text_add(&replaying->scratch, line->text, size);
    const char *problem = access_parse(replaying->scratch.bytes, &access);
    line->time = access.time;
    return problem;
}

static int read_lines(struct replaying *replaying, struct log_reader *reader, size_t file)
{
    const char *path = replaying->invocation->arguments.items[file];
    struct stat status = {};
    stat(path, &status);
    struct dated_line line = {.file = (int64_t)file};
    for (size_t size = 0; (line.text = log_reader_line(reader, &size)) != nullptr;) {
        if (++line.number % LINES_PER_PROGRESS == 0)
            show_progress(replaying, "reading", log_reader_offset(reader), status.st_size);
        if (size == 0)
            continue;
        const char *problem = date_line(replaying, &line, size);
        if (problem == nullptr && !sorter_add(replaying->sorter, &line))
            return fail_of_sorting(errno);
        replaying->lines += problem == nullptr;
        if (problem != nullptr && ++replaying->replay.unreadable <= UNREADABLE_NAMED) {
            clear_progress(replaying);
            log_line("%s:%" PRId64 ": skipped: %s", path, line.number, problem);
        }
    }
    clear_progress(replaying);
    const char *problem = log_reader_problem(reader);
    return problem != nullptr ? fail(EX_DATAERR, "cannot read %s: %s", path, problem) : EX_OK;
}

static int read_logs(struct replaying *replaying)
{
    const struct strings *paths = &replaying->invocation->arguments;
    for (size_t file = 0; file < paths->count; file++) {
        struct log_reader *reader = log_reader_open(paths->items[file]);
        if (reader == nullptr)
            return fail(EX_NOINPUT, "cannot read %s: %s", paths->items[file], strerror(errno));
        const int status = read_lines(replaying, reader, file);
        log_reader_close(reader);
        if (status != EX_OK)
            return status;
    }
    const int64_t unreadable = replaying->replay.unreadable;
    if (unreadable > 0 && replaying->lines == 0)
        return fail(EX_DATAERR, "no line is in the Common or the Combined log format");
    if (unreadable > 0)
        log_line("%" PRId64 " of %" PRId64 " lines could not be read", unreadable,
                 unreadable + replaying->lines);
    return EX_OK;
}

static void add_unless_negative(struct json *json, const char *name, int64_t value)
{
    if (value >= 0)
        json_integer(json, name, value);
    else
        json_string(json, name, nullptr);
}

static void print_each(const struct replaying *replaying, const struct dated_line *line,
                       const struct decision *decision)
{
    const struct strings *paths = &replaying->invocation->arguments;
    const struct reading *reading = decision_tightest(decision);
    /* What the headers keep from a client is no secret from the admin. */
    for (size_t i = 0; reading == nullptr && i < decision->rulings.count; i++)
        reading =
            decision->rulings.items[i].own.is_metered ? &decision->rulings.items[i].own : nullptr;
    const bool allowed = decision->answer == ANSWER_PASS;
    struct json json = json_begin();
    json_integer(&json, "line", line->number);
    json_boolean(&json, "allowed", allowed);
    json_string(&json, "limit", reading != nullptr ? reading->quota->limit->name : nullptr);
    add_unless_negative(&json, "remaining", reading != nullptr ? reading_available(reading) : -1);
    add_unless_negative(&json, "retry_after", allowed ? 0 : decision_retry_seconds(decision));
    json_integer(&json, "delay_ms", decision->delay);
    if (paths->count > 1)
        json_string(&json, "file", paths->items[line->file]);
    json_print_line(&json);
}

static int run_lines(struct replaying *replaying)
{
    const bool each = replaying->invocation->options[OPTION_EACH] != nullptr;
    for (const struct dated_line *line; (line = sorter_next(replaying->sorter)) != nullptr;) {
        struct access access;
        struct arena arena = {};
        access_parse(line->text, &access);
        const struct decision decision = replay_request(&replaying->replay, &access, &arena);
        if (each)
            print_each(replaying, line, &decision);
        arena_free(&arena);
        if (replaying->replay.requests % LINES_PER_PROGRESS == 0)
            show_progress(replaying, "replaying", replaying->replay.requests, replaying->lines);
    }
    clear_progress(replaying);
    const int error = sorter_error(replaying->sorter);
    return error != 0 ? fail_of_sorting(error) : EX_OK;
}

static void report(struct replaying *replaying)
{
    struct replay *replay = &replaying->replay;
    if (replaying->invocation->options[OPTION_EACH] != nullptr) {
        for (size_t i = 0; i < replay->skipped.count; i++)
            log_line("limit %s is not replayed: %s", replay->skipped.items[i].limit->name,
                     replay->skipped.items[i].reason);
    } else if (replaying->invocation->options[OPTION_JSON] != nullptr) {
        replay_print_json(replay);
    } else {
        replay_print(replay);
    }
}

int command_replay(struct invocation *invocation)
{
    const bool lines_go_there =
        invocation->options[OPTION_EACH] != nullptr && isatty(STDOUT_FILENO);
    struct replaying replaying = {
        .invocation = invocation,
        .sorter = sorter_new(SORT_MEMORY),
        .shows_progress = isatty(STDERR_FILENO) && !lines_go_there,
    };
    replay_open(&replaying.replay, invocation->limiter.config);
    int status = read_logs(&replaying);
    if (status == EX_OK)
        status = run_lines(&replaying);
    if (status == EX_OK)
        report(&replaying);
    replay_close(&replaying.replay);
    sorter_free(replaying.sorter);
    text_free(&replaying.scratch);
    return status;
}
