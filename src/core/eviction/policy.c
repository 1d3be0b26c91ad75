#include "core/eviction/policy.h"

const char *const defragment_words[] = {"annotated", "all", "off", NULL};

enum defragment defragment_of_word(const char *word)
{
    for (enum defragment mode = 0; defragment_words[mode]; mode++)
        if (streq(word, defragment_words[mode]))
            return mode;
    return DEFRAGMENT_ANNOTATED;
}
