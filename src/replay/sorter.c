/*
 * A merge sort, since SQLite's ORDER BY makes a whole replay 40% slower. Whenever the buffer is
 * full, it is sorted and written out as a run. What is left in it at the end is one more run, and
 * a heap merges them.
 */
#include "replay/sorter.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/file.h"
#include "util/number.h"

/* The time of a run's line before the first is read, and after the last. */
static constexpr int64_t UNREAD = INT64_MIN;
static constexpr int64_t ENDED = INT64_MAX;

struct run {
    struct dated_line line;
    FILE *file; /* nullptr for the buffer */
    char *text;
    size_t text_room;
};

struct sorter {
    /* The buffer: lines fill it from the start, and their texts from the end. */
    struct dated_line *lines;
    size_t memory;
    size_t count;
    size_t texts_size;
    size_t taken;
    struct run *runs; /* a heap, with the earliest line first */
    size_t run_count;
    bool is_merging;
    int error;
};

struct sorter *sorter_new(size_t memory)
{
    struct sorter *sorter = alloc_zeroed(1, sizeof *sorter);
    *sorter = (struct sorter){.lines = alloc_resize(nullptr, memory, 1), .memory = memory};
    return sorter;
}

static int compare_lines(const void *first, const void *second)
{
    const struct dated_line *a = first;
    const struct dated_line *b = second;
    if (a->time != b->time)
        return compare64(a->time, b->time);
    return a->file != b->file ? compare64(a->file, b->file) : compare64(a->number, b->number);
}

static void start_run(struct sorter *sorter, FILE *file)
{
    qsort(sorter->lines, sorter->count, sizeof *sorter->lines, compare_lines);
    sorter->runs = alloc_resize(sorter->runs, sorter->run_count + 1, sizeof *sorter->runs);
    sorter->runs[sorter->run_count++] = (struct run){.line.time = UNREAD, .file = file};
}

static bool spill(struct sorter *sorter)
{
    FILE *file = file_scratch();
    if (file == nullptr)
        return false;
    start_run(sorter, file);
    for (const struct dated_line *line = sorter->lines; line < sorter->lines + sorter->count;
         line++) {
        fwrite(line, sizeof *line, 1, file);
        fwrite(line->text, strlen(line->text) + 1, 1, file);
    }
    sorter->count = sorter->texts_size = 0;
    return !ferror(file) && fseek(file, 0, SEEK_SET) == 0;
}

bool sorter_add(struct sorter *sorter, const struct dated_line *line)
{
    const size_t size = strlen(line->text) + 1;
    assert(!sorter->is_merging && sizeof *line + size <= sorter->memory);
    if ((sorter->count + 1) * sizeof *line + sorter->texts_size + size > sorter->memory &&
        !spill(sorter))
        return false;
    sorter->texts_size += size;
    struct dated_line *copy = &sorter->lines[sorter->count++];
    *copy = *line;
    copy->text =
        memcpy((char *)sorter->lines + sorter->memory - sorter->texts_size, line->text, size);
    return true;
}

static bool advance(struct sorter *sorter, struct run *run)
{
    if (run->file == nullptr) {
        if (sorter->taken == sorter->count)
            return false;
        run->line = sorter->lines[sorter->taken++];
        return true;
    }
    const bool has_line = fread(&run->line, sizeof run->line, 1, run->file) == 1 &&
                          getdelim(&run->text, &run->text_room, '\0', run->file) > 0;
    run->line.text = run->text;
    if (!has_line && !feof(run->file))
        sorter->error = errno;
    return has_line;
}

static void sink_first(struct run *runs, size_t count)
{
    for (size_t i = 0, child; (child = 2 * i + 1) < count; i = child) {
        child += child + 1 < count && compare_lines(&runs[child + 1].line, &runs[child].line) < 0;
        if (compare_lines(&runs[i].line, &runs[child].line) <= 0)
            return;
        const struct run moved = runs[i];
        runs[i] = runs[child];
        runs[child] = moved;
    }
}

const struct dated_line *sorter_next(struct sorter *sorter)
{
    if (!sorter->is_merging)
        start_run(sorter, nullptr);
    sorter->is_merging = true;
    struct run *first = &sorter->runs[0];
    do {
        if (!advance(sorter, first))
            first->line.time = ENDED;
        sink_first(sorter->runs, sorter->run_count);
    } while (first->line.time == UNREAD);
    return first->line.time != ENDED && sorter->error == 0 ? &first->line : nullptr;
}

int sorter_error(const struct sorter *sorter)
{
    return sorter->error;
}

void sorter_free(struct sorter *sorter)
{
    for (size_t i = 0; i < sorter->run_count; i++) {
        if (sorter->runs[i].file != nullptr)
            fclose(sorter->runs[i].file);
        free(sorter->runs[i].text);
    }
    free(sorter->runs);
    free(sorter->lines);
    free(sorter);
}
