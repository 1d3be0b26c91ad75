#include "view/runtime_config.h"

#define BLANKS " \t\r"

/* Gives a quoted string without its quotes, or else a run of ordinary characters, which may be empty. */
static char *take_word(const char **at)
{
    const char *start = *at;

    if (*start != '"' && *start != '\'') {
        *at += strcspn(start, BLANKS "\n\"'[]=,#");
        return xstrndup(start, (size_t)(*at - start));
    }

    size_t length = strcspn(start + 1, *start == '"' ? "\"\n" : "'\n");

    *at += 1 + length + (start[1 + length] == *start);
    return xstrndup(start + 1, length);
}

/* A dotted name, up to its sign or bracket. */
static char *take_name(const char **at)
{
    struct text name = {0};

    while (*(*at += strspn(*at, BLANKS)) && !strchr("\n[]=,#", **at)) {
        CLEANUP_FREE char *word = take_word(at);

        text_add(&name, "%s", word);
    }
    return text_take(&name);
}

/* An array may go on for several lines. */
static json_t *take_values(const char **at)
{
    json_t *values = json_array();
    int depth = 0;

    while (**at && (**at != '\n' || depth > 0)) {
        if (**at == '#') {
            *at += strcspn(*at, "\n");
        } else if (strchr(BLANKS "\n[]=,", **at)) {
            depth += (**at == '[') - (**at == ']');
            (*at)++;
        } else {
            CLEANUP_FREE char *word = take_word(at);

            json_array_append_new(values, json_from_text(word));
        }
    }
    return values;
}

void settings_scan(json_t *settings, const char *toml)
{
    CLEANUP_FREE char *table = xstrdup("");

    for (const char *at = toml; *(at += strspn(at, BLANKS "\n")); at += strcspn(at, "\n")) {
        bool is_table = *at == '[';

        at += strspn(at, "[");

        CLEANUP_FREE char *name = take_name(&at);
        CLEANUP_FREE char *whole = xasprintf("%s%s%s", table, *table ? "." : "", name);

        if (is_table) {
            replace_string(&table, name);
        } else if (*at == '=') {
            json_object_del(settings, whole);
            json_object_set_new(settings, whole, take_values(&at));
        }
    }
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
