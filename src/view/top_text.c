#include "base/format.h"
#include "view/bar.h"
#include "view/top.h"

#include <sys/param.h>

#define UNKNOWN "?"
#define UNANSWERED_SHOWN 5
#define LEVEL(level) (1U << (level))
#define ALL_LEVELS (LEVEL(TOP_LEVEL_COUNT) - 1)

static char *show_name(const json_t *value)
{
    return xstrdup(json_string_value(value));
}

static char *show_number(const json_t *value)
{
    return xasprintf("%g", json_number_value(value));
}

static char *show_memory(const json_t *value)
{
    return format_memory((uint64_t)json_integer_value(value));
}

static char *show_percent(const json_t *value)
{
    return xasprintf("%g%%", json_number_value(value));
}

static char *show_idle(const json_t *value)
{
    return xstrdup(json_is_true(value) ? "idle" : "busy");
}

static const struct column {
    const char *heading, *member;
    char *(*show)(const json_t *value);
    unsigned levels;
    bool left;
} columns[] = {
    {"NAMESPACE", "namespace", show_name, LEVEL(TOP_PODS) | LEVEL(TOP_NAMESPACES), true},
    {"POD", "pod", show_name, LEVEL(TOP_PODS), true},
    {"NODE", "node", show_name, LEVEL(TOP_PODS) | LEVEL(TOP_NODES), true},
    {"PODS", "pods", show_number, LEVEL(TOP_NAMESPACES) | LEVEL(TOP_NODES), false},
    {"CARDS", "cards", show_number, ALL_LEVELS, false},
    {"GRANTED", "grantedMiB", show_memory, ALL_LEVELS, false},
    {"USED", "usedMiB", show_memory, ALL_LEVELS, false},
    {"UTIL", "utilizationPercent", show_percent, ALL_LEVELS, false},
    {"STATE", "idle", show_idle, LEVEL(TOP_PODS), false},
    {"IDLE-PODS", "idlePods", show_number, LEVEL(TOP_NAMESPACES) | LEVEL(TOP_NODES), false},
    {"IDLE-MEMORY", "idleMiB", show_memory, LEVEL(TOP_NAMESPACES) | LEVEL(TOP_NODES), false},
};

/* With NULL for `row`, the heading. */
static char *cell(const struct column *column, const json_t *row)
{
    const json_t *value = json_object_get(row, column->member);

    if (!row)
        return xstrdup(column->heading);
    return json_is_null(value) ? xstrdup(UNKNOWN) : column->show(value);
}

static void measure(int *widths, const json_t *row, enum top_level level)
{
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (columns[i].levels & LEVEL(level)) {
            CLEANUP_FREE char *text = cell(&columns[i], row);

            widths[i] = MAX(widths[i], (int)strlen(text));
        }
}

static void draw_row(struct text *page, const int *widths, const json_t *row, bool colour)
{
    CLEANUP(text_clear) struct text line = {0};

    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (widths[i]) {
            CLEANUP_FREE char *text = cell(&columns[i], row);

            text_join(&line, "  ", "%*s", columns[i].left ? -widths[i] : widths[i], text);
        }
    text_paint(page, colour,
               !row                        ? PAINT_DIM
               : json_true_at(row, "idle") ? PAINT_YELLOW
                                           : NULL,
               "%s", line.data);
    text_add(page, "\n");
}

static void draw_unanswered(struct text *page, json_t *unanswered, size_t width)
{
    size_t count = json_array_size(unanswered);

    if (count)
        text_add(page, "\nThe pods of %zu node%s are missing:\n", count, PLURAL(count));
    for (size_t i = 0; i < MIN(count, UNANSWERED_SHOWN); i++) {
        const json_t *node = json_array_get(unanswered, i);
        CLEANUP_FREE char *line =
            xasprintf("%s: %s", json_string_at(node, "node"), json_string_at(node, "reason"));

        text_add(page, "  ");
        text_add_wrapped(page, line, 2, width);
    }
    if (count > UNANSWERED_SHOWN)
        text_add(page, "  and %zu more, which -o json lists\n", count - UNANSWERED_SHOWN);
}

char *top_draw(const json_t *top, enum top_level level, bool colour, size_t width)
{
    json_t *rows = json_at(top, top_level_words[level]), *unanswered = json_at(top, "unanswered");
    int widths[COUNT_OF(columns)] = {0};
    struct text page = {0};

    measure(widths, NULL, level);
    JSON_FOREACH(row, rows)
        measure(widths, row, level);
    if (json_array_size(rows))
        draw_row(&page, widths, NULL, colour);
    else
        text_add(&page, "No pod holds a GPU%s.\n",
                 json_array_size(unanswered) ? " on the nodes that answered" : "");
    JSON_FOREACH(row, rows)
        draw_row(&page, widths, row, colour);
    draw_unanswered(&page, unanswered, width);
    return text_take(&page);
}
