#include "view/migration_text.h"

#include "base/format.h"
#include "core/replay/differences.h"
#include "view/replay_text.h"

struct page {
    struct text text;
    size_t width;
};

/* Adds `lead`, and then the prose, whose later lines start below its first. */
PRINTF(3, 4) static void add_paragraph(struct page *page, const char *lead, const char *format, ...)
{
    CLEANUP(text_clear) struct text prose = {0};
    va_list args;

    va_start(args, format);
    text_vadd(&prose, format, args);
    va_end(args);

    CLEANUP_FREE char *clean = printable(prose.data);

    text_add(&page->text, "%s", lead);
    text_add_wrapped(&page->text, clean, strlen(lead), page->width);
    if (!has_suffix(page->text.data, "\n"))
        text_add(&page->text, "\n");
}

static void add_tools(struct page *page, json_t *tools)
{
    text_add(&page->text, "What serves the GPUs now\n");
    JSON_FOREACH(tool, tools)
        add_paragraph(page, "  ", "%s: %s", json_string_at(tool, "title"), json_string_at(tool, "evidence"));
    if (!json_array_size(tools))
        add_paragraph(page, "  ", "No sign of a tool that gpucarve knows.");
}

/* By message: the names of those that have it with that effect. */
static json_t *group_by_message(json_t *entries, const char *effect)
{
    json_t *groups = json_object();

    JSON_FOREACH(entry, entries)
        JSON_FOREACH(difference, json_at(entry, "differences")) {
            const char *namespace = json_string_at(entry, "namespace");

            if (streq(json_string_at(difference, "effect"), effect))
                json_array_append_new(
                    json_ensure(groups, json_string_at(difference, "message"), json_array()),
                    json_sprintf("%s %s%s%s", json_string_at(entry, "kind"), namespace ? namespace : "",
                                 namespace ? "/" : "", json_string_at(entry, "name")));
        }
    return groups;
}

static void add_differences(struct page *page, const char *title, json_t *entries)
{
    size_t same = 0;

    JSON_FOREACH(entry, entries)
        same += streq(json_string_at(entry, "verdict"), "same");
    if (json_array_size(entries))
        text_add(&page->text, "\n%s: %zu would behave differently, and %zu as now\n", title,
                 json_array_size(entries) - same, same);
    else
        text_add(&page->text, "\n%s: none on GPUs\n", title);
    for (const char *const *effect = effect_words; *effect; effect++) {
        json_auto_t *groups = group_by_message(entries, *effect);
        CLEANUP_FREE char *lead = xasprintf("  %-11s", *effect);
        const char *message;
        json_t *names;

        json_object_foreach(groups, message, names) {
            add_paragraph(page, lead, "%s", message);
            JSON_FOREACH(name, names)
                add_paragraph(page, "               ", "%s", json_string_value(name));
        }
    }
}

static void add_savings(struct page *page, const json_t *report)
{
    const json_t *replay = json_at(report, "replay");

    text_add(&page->text, "\nWhat replay says they would need\n");
    if (!json_is_object(replay)) {
        add_paragraph(page, "  ", "Nothing: %s", json_string_at(report, "noReplay"));
        return;
    }

    CLEANUP_FREE char *table = replay_table(replay, "  ");
    json_int_t saved = json_integer_at(replay, "wholeCards.cards") - json_integer_at(replay, "planner.cards");
    json_int_t more =
        json_integer_at(replay, "planner.placed") - json_integer_at(replay, "wholeCards.placed");

    text_add(&page->text, "%s", table);
    add_paragraph(
        page, "  ",
        "Against a whole card for each piece, the planner uses %lld %s card%s and places %lld %s pod%s. "
        "That is for a fresh start, and says nothing of how well another tool shares cards now.",
        llabs(saved), saved < 0 ? "more" : "fewer", PLURAL(llabs(saved)), llabs(more),
        more < 0 ? "fewer" : "more", PLURAL(llabs(more)));
}

/* The keys are gpucarve's own, and JSON is YAML. */
static void add_values(struct text *text, json_t *values, int indent)
{
    const char *key;
    json_t *value;

    json_object_foreach(values, key, value) {
        if (json_is_object(value)) {
            text_add(text, "%*s%s:\n", indent, "", key);
            add_values(text, value, indent + 2);
            continue;
        }

        CLEANUP_FREE char *printed = allocated(json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));

        text_add(text, "%*s%s: %s\n", indent, "", key, printed);
    }
}

static void add_steps(struct page *page, const char *title, json_t *steps)
{
    unsigned number = 0;

    text_add(&page->text, "\n%s\n", title);
    JSON_FOREACH(step, steps) {
        CLEANUP_FREE char *lead = xasprintf("%3u. ", ++number);

        add_paragraph(page, lead, "%s.", json_string_at(step, "text"));
        JSON_FOREACH(command, json_at(step, "commands")) {
            CLEANUP_FREE char *line = one_line(json_string_value(command));

            text_add(&page->text, "       %s\n", line);
        }
    }
}

char *migration_text(const json_t *report, size_t width)
{
    struct page page = {.width = width};

    add_tools(&page, json_at(report, "tools"));
    add_differences(&page, "Workloads", json_at(report, "workloads"));
    add_differences(&page, "Quotas", json_at(report, "quotas"));
    add_savings(&page, report);
    text_add(&page.text, "\nChart values\n");
    add_values(&page.text, json_at(report, "values"), 2);
    add_steps(&page, "Steps", json_at(report, "steps"));
    add_steps(&page, "The way back", json_at(report, "wayBack"));
    return page.text.data;
}
