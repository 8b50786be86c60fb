/* A merge sort: full buffers are sorted and written out as runs, and a heap merges them. */
#include "replay/sorter.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "replay/log_reader.h"
#include "util/file.h"
#include "util/number.h"
#include "util/text.h"

struct held_line {
    struct line_place place;
    size_t offset;
};

struct run {
    FILE *file;
    struct line_place place;
    char *text;
    size_t room;
};

struct sorter {
    size_t memory;
    int error;
    bool merging;
    char *texts;
    size_t texts_size;
    struct held_line *lines;
    size_t line_count;
    size_t line_room;
    size_t next_line;
    struct run *runs; /* while merging, a heap */
    size_t run_count;
};

struct sorter *sorter_new(size_t memory)
{
    struct sorter *sorter = alloc_zeroed(1, sizeof *sorter);
    sorter->memory = memory;
    return sorter;
}

static int compare_places(const void *first, const void *second)
{
    const struct line_place *a = first;
    const struct line_place *b = second;
    if (a->time != b->time)
        return compare64(a->time, b->time);
    return a->file != b->file ? compare64(a->file, b->file) : compare64(a->line, b->line);
}

static void sort_held(struct sorter *sorter)
{
    if (sorter->line_count > 0)
        qsort(sorter->lines, sorter->line_count, sizeof *sorter->lines, compare_places);
}

static bool spill(struct sorter *sorter)
{
    FILE *file = file_scratch();
    if (file == NULL)
        return false;
    sorter->runs = alloc_resize(sorter->runs, sorter->run_count + 1, sizeof *sorter->runs);
    sorter->runs[sorter->run_count++] = (struct run){.file = file};
    sort_held(sorter);
    for (size_t i = 0; i < sorter->line_count; i++) {
        const struct held_line *line = &sorter->lines[i];
        fwrite(&line->place, sizeof line->place, 1, file);
        fwrite(sorter->texts + line->offset, 1, line->place.size + 1, file);
    }
    sorter->line_count = sorter->texts_size = 0;
    return !ferror(file) && fseek(file, 0, SEEK_SET) == 0;
}

bool sorter_add(struct sorter *sorter, const struct line_place *place, const char *text)
{
    if (sorter->texts_size + sorter->line_count * sizeof *sorter->lines >= sorter->memory &&
        !spill(sorter))
        return false;
    if (sorter->texts == NULL)
        sorter->texts = alloc_resize(NULL, sorter->memory + LOG_LINE_MAX + 1, 1);
    if (sorter->line_count == sorter->line_room) {
        sorter->line_room = 2 * sorter->line_room + 64;
        sorter->lines = alloc_resize(sorter->lines, sorter->line_room, sizeof *sorter->lines);
    }
    sorter->lines[sorter->line_count++] = (struct held_line){*place, sorter->texts_size};
    *(char *)mempcpy(sorter->texts + sorter->texts_size, text, place->size) = '\0';
    sorter->texts_size += place->size + 1;
    return true;
}

static bool read_line(struct sorter *sorter, struct run *run)
{
    if (fread(&run->place, sizeof run->place, 1, run->file) == 1) {
        if (run->place.size >= run->room) {
            run->room = run->place.size + 1;
            run->text = alloc_resize(run->text, run->room, 1);
        }
        if (fread(run->text, run->place.size + 1, 1, run->file) == 1)
            return true;
    }
    if (ferror(run->file))
        sorter->error = errno;
    return false;
}

static void sink(struct sorter *sorter, size_t i)
{
    struct run *runs = sorter->runs;
    for (size_t child; (child = 2 * i + 1) < sorter->run_count; i = child) {
        child += child + 1 < sorter->run_count &&
                 compare_places(&runs[child + 1].place, &runs[child].place) < 0;
        if (compare_places(&runs[i].place, &runs[child].place) <= 0)
            return;
        const struct run moved = runs[i];
        runs[i] = runs[child];
        runs[child] = moved;
    }
}

static void close_run(struct sorter *sorter, size_t i)
{
    fclose(sorter->runs[i].file);
    free(sorter->runs[i].text);
    memmove(&sorter->runs[i], &sorter->runs[--sorter->run_count], sizeof *sorter->runs);
}

static void start_merging(struct sorter *sorter)
{
    sorter->merging = true;
    if (sorter->run_count == 0) {
        sort_held(sorter);
        return;
    }
    if (!spill(sorter))
        sorter->error = errno;
    free(sorter->texts); /* the replay needs the memory now */
    free(sorter->lines);
    sorter->texts = NULL;
    sorter->lines = NULL;
    for (size_t i = sorter->run_count; i-- > 0;) {
        if (!read_line(sorter, &sorter->runs[i]))
            close_run(sorter, i);
    }
    for (size_t i = sorter->run_count / 2; i-- > 0;)
        sink(sorter, i);
}

char *sorter_next(struct sorter *sorter, struct line_place *place)
{
    if (!sorter->merging) {
        start_merging(sorter);
    } else if (sorter->run_count > 0) {
        if (!read_line(sorter, &sorter->runs[0]))
            close_run(sorter, 0);
        sink(sorter, 0);
    }
    if (sorter->error != 0)
        return NULL;
    if (sorter->run_count > 0) {
        *place = sorter->runs[0].place;
        return sorter->runs[0].text;
    }
    if (sorter->lines == NULL || sorter->next_line >= sorter->line_count)
        return NULL;
    const struct held_line *line = &sorter->lines[sorter->next_line++];
    *place = line->place;
    return sorter->texts + line->offset;
}

int sorter_error(const struct sorter *sorter)
{
    return sorter->error;
}

void sorter_free(struct sorter *sorter)
{
    while (sorter->run_count > 0)
        close_run(sorter, sorter->run_count - 1);
    free(sorter->runs);
    free(sorter->texts);
    free(sorter->lines);
    free(sorter);
}
