#include "core/card/product_glob.h"

#include "base/text.h"

#include <regex.h>

static void add_choice(struct text *pattern, const char *glob)
{
    bool whole_name = strchr(glob, '*');

    text_join(pattern, "|", "%s", whole_name ? "^" : "(^|[^[:alnum:]])");
    for (const char *at = glob; *at; at++) {
        if (*at == '*') {
            at += strspn(at + 1, "*");
            text_add(pattern, ".*");
        } else if (*at == '?') {
            text_add(pattern, ".");
        } else if (*at == ' ' || *at == '-') {
            text_add(pattern, "[ -]");
        } else {
            text_add(pattern, "%s%c", strchr("\\^$.|+()[]{}", *at) ? "\\" : "", *at);
        }
    }
    text_add(pattern, "%s", whole_name ? "$" : "([^[:alnum:]]|$)");
}

char *product_pattern(const char *globs)
{
    CLEANUP(strings_clear) strings choices = strings_split(globs, ",");
    struct text pattern = {0};

    VEC_FOREACH(choice, &choices)
        add_choice(&pattern, *choice);
    return pattern.data;
}

bool product_matches(const char *globs, const char *product)
{
    CLEANUP_FREE char *pattern = product_pattern(globs);
    regex_t compiled;

    if (!pattern || !product || regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&compiled, product, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}
