#include "base/format.h"

#include "base/quantity.h"

#include <inttypes.h>

char *printable(const char *text)
{
    char *copy = xcalloc(strlen(text) + 1, 1), *end = copy;

    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at >= ' ' && *at <= '~')
            *end++ = (char)*at;
        else if ((*at & 0xc0) != 0x80) /* else it is a UTF-8 continuation byte */
            *end++ = '?';
    return copy;
}

char *format_memory(uint64_t mib)
{
    uint64_t gib = mib / MIB_PER_GIB, tenths = mib % MIB_PER_GIB * 10 / MIB_PER_GIB;

    if (mib && !gib)
        return xasprintf("%" PRIu64 "Mi", mib);
    if (tenths && gib < 100)
        return xasprintf("%" PRIu64 ".%" PRIu64 "Gi", gib, tenths);
    return xasprintf("%" PRIu64 "Gi", gib);
}

char *format_list(const strings *list, size_t most)
{
    struct text text = {0};

    for (size_t i = 0; i < list->count && i < most; i++)
        text_join(&text, i + 1 == list->count ? " and " : ", ", "%s", list->items[i]);
    if (list->count > most)
        text_add(&text, " and %zu more", list->count - most);
    return text_take(&text);
}

void text_add_wrapped(struct text *text, const char *prose, size_t indent, size_t width)
{
    CLEANUP(strings_clear) strings words = strings_split(prose, " ");
    size_t column = indent;

    VEC_FOREACH(word, &words) {
        if (column > indent && width && column + 1 + strlen(*word) > width) {
            text_add(text, "\n%*s", (int)indent, "");
            column = indent;
        }
        text_add(text, "%s%s", column > indent ? " " : "", *word);
        column += (column > indent) + strlen(*word);
    }
    text_add(text, "\n");
}
