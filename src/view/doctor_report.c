#include "view/doctor_report.h"

#include "base/format.h"
#include "view/bar.h"

#define DOCTOR_VERSION 1
#define LEVEL_COLUMNS 9
#define CHECK_COLUMNS 17
/* On a narrower terminal the message goes below the check's name. */
#define SIDE_BY_SIDE_MIN 70

static const struct {
    const char *word, *paint;
} levels[] = {
    [LEVEL_OK] = {"ok", PAINT_GREEN},
    [LEVEL_SKIPPED] = {"skipped", PAINT_DIM},
    [LEVEL_WARNING] = {"warning", PAINT_YELLOW},
    [LEVEL_PROBLEM] = {"problem", PAINT_RED},
};

PRINTF(1, 0) static char *clean_line(const char *format, va_list args)
{
    CLEANUP(text_clear) struct text text = {0};

    text_vadd(&text, format, args);

    CLEANUP_FREE char *line = one_line(text.data);
    return printable(line);
}

void report_add(report *findings, const char *check, enum level level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    VEC_PUSH(findings, {.check = check, .level = level, .message = clean_line(format, args)});
    va_end(args);
}

void report_hint(report *findings, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    findings->items[findings->count - 1].hint = clean_line(format, args);
    va_end(args);
}

bool report_has(const report *findings, const char *check)
{
    VEC_FOREACH(finding, findings)
        if (streq(finding->check, check))
            return true;
    return false;
}

void report_pass(report *findings, const char *check, const char *message)
{
    if (!report_has(findings, check))
        report_add(findings, check, LEVEL_OK, "%s", message);
}

void report_clear(report *findings)
{
    VEC_FOREACH(finding, findings) {
        free(finding->message);
        free(finding->hint);
    }
    VEC_FREE(findings);
}

size_t report_count(const report *findings, enum level level)
{
    size_t count = 0;

    VEC_FOREACH(finding, findings)
        count += finding->level == level;
    return count;
}

char *report_draw(const report *findings, size_t width, bool colour)
{
    size_t problems = report_count(findings, LEVEL_PROBLEM), warnings = report_count(findings, LEVEL_WARNING);
    bool narrow = width && width < SIDE_BY_SIDE_MIN;
    size_t indent = narrow ? 2 : LEVEL_COLUMNS + CHECK_COLUMNS;
    struct text text = {0};

    VEC_FOREACH(finding, findings) {
        text_paint(&text, colour, levels[finding->level].paint, "%-*s", LEVEL_COLUMNS,
                   levels[finding->level].word);
        text_add(&text, "%-*s%s", narrow ? 0 : CHECK_COLUMNS, finding->check, narrow ? "\n  " : "");
        text_add_wrapped(&text, finding->message, indent, width);
        if (finding->hint) {
            text_add(&text, "%*s", (int)indent, "");
            text_paint(&text, colour, PAINT_BOLD, "Fix: ");
            text_add_wrapped(&text, finding->hint, indent + strlen("Fix: "), width);
        }
    }
    text_add(&text, "\n%zu problem%s, %zu warning%s.\n", problems, PLURAL(problems), warnings,
             PLURAL(warnings));
    return text_take(&text);
}

json_t *report_to_json(const report *findings)
{
    json_t *list = json_array();

    VEC_FOREACH(finding, findings)
        json_array_append_new(list, json_build("{s:s, s:s, s:s, s:s?}", "check", finding->check, "level",
                                               levels[finding->level].word, "message", finding->message,
                                               "mend", finding->hint));
    return json_build("{s:i, s:o}", "version", DOCTOR_VERSION, "findings", list);
}
