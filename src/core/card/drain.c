#include "core/card/drain.h"

#include <limits.h>

bool drain_names(const char *word, const struct card *card)
{
    const char *name = after_prefix(word, "gpu-");
    uint64_t number;

    if (streq(word, "all") || streq(word, "true") || streq(word, card->uuid))
        return true;
    return parse_unsigned(name ? name : word, UINT_MAX, &number) &&
           number == (name ? card->number : card->index);
}

bool drain_covers(const char *value, const struct card *card)
{
    CLEANUP(strings_clear) strings words = strings_split(value ? value : "", ",");

    VEC_FOREACH(word, &words)
        if (drain_names(*word, card))
            return true;
    return false;
}
