#include "core/card/product_glob.h"

#include "base/text.h"

#include <ctype.h>

const char *choice_excludes(const char *choice)
{
    return *choice == '!' ? choice + 1 + strspn(choice + 1, " ") : NULL;
}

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
        if (!choice_excludes(*choice))
            add_choice(&pattern, *choice);
    return pattern.data;
}

char *product_exclusion_pattern(const char *globs)
{
    CLEANUP(strings_clear) strings choices = strings_split(globs, ",");
    struct text pattern = {0};

    VEC_FOREACH(choice, &choices) {
        const char *glob = choice_excludes(*choice);

        if (glob && *glob)
            add_choice(&pattern, glob);
    }
    return pattern.data;
}

static char fold(char c)
{
    return (char)(c == '-' ? ' ' : tolower((unsigned char)c));
}

static bool matches_char(char glob, char c)
{
    return c && (glob == '?' || fold(glob) == fold(c));
}

/* After a mismatch, only the last "*" needs to take one more character. */
static bool matches_name(const char *glob, const char *name)
{
    const char *after_star = NULL, *taken_up_to = NULL;

    while (*name) {
        if (*glob == '*') {
            after_star = ++glob;
            taken_up_to = name;
        } else if (matches_char(*glob, *name)) {
            glob++;
            name++;
        } else if (after_star) {
            glob = after_star;
            name = ++taken_up_to;
        } else {
            return false;
        }
    }
    return !glob[strspn(glob, "*")];
}

static bool matches_words(const char *glob, const char *name)
{
    for (const char *start = name; *start; start++) {
        size_t length = 0;

        if (start > name && isalnum((unsigned char)start[-1]))
            continue;
        while (glob[length] && matches_char(glob[length], start[length]))
            length++;
        if (!glob[length] && !isalnum((unsigned char)start[length]))
            return true;
    }
    return false;
}

static bool matches_glob(const char *glob, const char *name)
{
    return strchr(glob, '*') ? matches_name(glob, name) : matches_words(glob, name);
}

/* It does not compile product_pattern: a policy may have a thousand rules, and is applied at every change. */
bool product_matches(const char *globs, const char *product)
{
    CLEANUP(strings_clear) strings choices = strings_split(globs, ",");
    bool any_allows = false, any_excludes = false, allowed = false;

    if (!product)
        return false;
    VEC_FOREACH(choice, &choices) {
        const char *excluded = choice_excludes(*choice);

        if (!excluded) {
            any_allows = true;
            allowed = allowed || matches_glob(*choice, product);
        } else if (*excluded) {
            any_excludes = true;
            if (matches_glob(excluded, product))
                return false;
        }
    }
    return any_allows ? allowed : any_excludes;
}
