#include "report/table.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/describe.h"

struct table table_new(struct arena *arena, const char *alignment, const char *titles)
{
    struct table table = {.arena = arena, .alignment = alignment};
    char *rest = arena_string(arena, titles);
    for (const char *title; (title = strsep(&rest, "|")) != nullptr;)
        table_add_toned(&table, title, TONE_TITLE);
    assert(table.cells.count == strlen(alignment) && table.cells.count <= TABLE_COLUMNS_MAX);
    return table;
}

void table_add_toned(struct table *table, const char *text, enum tone tone)
{
    struct text safe = {};
    text_printable(&safe, text, "");
    *ARENA_APPEND(table->arena, &table->cells) =
        (struct cell){text_keep(&safe, table->arena), tone};
}

void table_add(struct table *table, const char *text)
{
    table_add_toned(table, text, TONE_PLAIN);
}

void table_add_number(struct table *table, int64_t number)
{
    table_add(table, describe_number(table->arena, number));
}

static size_t columns_of(const struct table *table)
{
    const size_t columns = strlen(table->alignment);
    assert(table->cells.count % columns == 0); /* no row is left unfinished */
    return columns;
}

bool table_is_empty(const struct table *table)
{
    return table->cells.count == columns_of(table);
}

void print_toned(enum tone tone, const char *text)
{
    static const char *const codes[] = {"", "1", "32", "33", "31"};
    const char *no_colour = getenv("NO_COLOR");
    if (tone != TONE_PLAIN && (no_colour == nullptr || *no_colour == '\0') && isatty(STDOUT_FILENO))
        printf("\033[%sm%s\033[0m", codes[tone], text);
    else
        fputs(text, stdout);
}

static int width_of(const char *text)
{
    int width = 0;
    for (; *text != '\0'; text++)
        width += ((uint8_t)*text & 0xc0) != 0x80;
    return width;
}

void table_print(const struct table *table)
{
    const size_t columns = columns_of(table);
    int widths[TABLE_COLUMNS_MAX] = {};
    for (size_t i = 0; i < table->cells.count; i++) {
        const int width = width_of(table->cells.items[i].text);
        if (width > widths[i % columns])
            widths[i % columns] = width;
    }
    int owed = 0; /* spaces, which are not written at the end of a line */
    for (size_t i = 0; i < table->cells.count; i++) {
        const struct cell *cell = &table->cells.items[i];
        const int padding = widths[i % columns] - width_of(cell->text);
        const bool right = table->alignment[i % columns] == 'r';
        owed += right ? padding : 0;
        if (*cell->text != '\0') {
            printf("%*s", owed, "");
            print_toned(cell->tone, cell->text);
            owed = 0;
        }
        owed += (right ? 0 : padding) + 2;
        if (i % columns == columns - 1) {
            putchar('\n');
            owed = 0;
        }
    }
}

void table_html(const struct table *table, struct text *out)
{
    const size_t columns = columns_of(table);
    text_put(out, "<table>");
    for (size_t i = 0; i < table->cells.count; i++) {
        text_printf(out, "%s<%s class=%c>", i % columns == 0 ? "\n<tr>" : "",
                    i < columns ? "th" : "td", table->alignment[i % columns]);
        text_html(out, table->cells.items[i].text);
    }
    text_put(out, "\n</table>\n");
}
