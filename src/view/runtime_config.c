#include "view/runtime_config.h"

#define BLANKS " \t\r"
#define KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
#define VALUE_CHARACTERS KEY_CHARACTERS "+.:"

/* Moves past `token` and the blanks before it, if it comes next. */
static bool skip(const char **at, const char *token)
{
    const char *rest = after_prefix(*at + strspn(*at, BLANKS), token);

    if (rest)
        *at = rest;
    return rest;
}

/* Moves past blanks and a comment, and says whether the line ends there. */
static bool skip_to_line_end(const char **at)
{
    *at += strspn(*at, BLANKS);
    if (**at == '#')
        *at += strcspn(*at, "\n");
    return !**at || **at == '\n';
}

static void skip_empty_lines(const char **at)
{
    while (skip_to_line_end(at) && **at)
        (*at)++;
}

/* A run of `bare` characters, or a one-line string without its quotes. NULL for anything else. */
static char *take_word(const char **at, const char *bare)
{
    const char *start = *at + strspn(*at, BLANKS);
    bool quoted = *start == '"' || *start == '\'';
    size_t length = quoted ? strcspn(start + 1, *start == '"' ? "\"\\\n" : "'\n") : strspn(start, bare);

    if (quoted ? start[1 + length] != *start : !length)
        return NULL;
    *at = start + length + (quoted ? 2 : 0);
    return xstrndup(start + quoted, length);
}

/* Adds the parts of a dotted name to `name`. */
static bool take_name(const char **at, struct text *name)
{
    do {
        CLEANUP_FREE char *part = take_word(at, KEY_CHARACTERS);

        if (!part)
            return false;
        text_join(name, ".", "%s", part);
    } while (skip(at, "."));
    return true;
}

static bool take_value(const char **at, json_t *values)
{
    CLEANUP_FREE char *word = take_word(at, VALUE_CHARACTERS);

    return word && json_array_append_new(values, json_from_text(word)) == 0;
}

/* A list may go on for several lines. */
static bool take_values(const char **at, json_t *values)
{
    if (!skip(at, "["))
        return take_value(at, values);
    do {
        skip_empty_lines(at);
        if (**at != ']' && !take_value(at, values))
            return false;
        skip_empty_lines(at);
    } while (skip(at, ","));
    return skip(at, "]");
}

static bool take_statement(const char **at, struct text *table, json_t *settings)
{
    if (skip(at, "[")) {
        const char *closing = skip(at, "[") ? "]]" : "]";

        text_clear(table);
        return take_name(at, table) && skip(at, closing);
    }

    CLEANUP(text_clear) struct text name = {0};
    json_auto_t *values = json_array();

    text_add(&name, "%s", table->data ? table->data : "");
    if (!take_name(at, &name) || !skip(at, "=") || !take_values(at, values))
        return false;
    json_object_del(settings, name.data);
    return json_object_set(settings, name.data, values) == 0;
}

static unsigned line_number(const char *text, const char *at)
{
    unsigned line = 1;

    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

int settings_scan(json_t *settings, const char *toml, struct error *err)
{
    CLEANUP(text_clear) struct text table = {0};
    const char *at = toml;

    for (skip_empty_lines(&at); *at; skip_empty_lines(&at))
        if (!take_statement(&at, &table, settings) || !skip_to_line_end(&at))
            return error_set(err,
                             "line %u has TOML that doctor does not read, such as an inline table, a "
                             "multi-line string or an escape",
                             line_number(toml, at));
    return 0;
}

json_t *settings_values(json_t *settings, const char *name)
{
    CLEANUP_FREE char *ending = xasprintf(".%s", name);
    json_t *values, *found = NULL;
    const char *key;

    json_object_foreach(settings, key, values)
        if (streq(key, name) || has_suffix(key, ending))
            found = values;
    return found;
}

const char *settings_value(json_t *settings, const char *name)
{
    return json_string_value(json_array_get(settings_values(settings, name), 0));
}
