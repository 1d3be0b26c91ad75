#include "core/offer/memory_limit.h"

const char *const memory_limit_words[] = {"hardware", "container", "process", "none", NULL};

enum memory_limit memory_limit_of(const struct card *card, bool sliced, enum sharing sharing, bool has_hook)
{
    if (sharing != SHARING_MPS)
        return sharing == SHARING_NONE ? LIMIT_HARDWARE : LIMIT_NONE;
    return has_hook && card->cgroup_limits && card->memory_mib && !sliced ? LIMIT_CONTAINER : LIMIT_PROCESS;
}

enum memory_limit offer_memory_limit(const struct card *card, const struct offer *offer, bool has_hook)
{
    return memory_limit_of(card, offer->profile != NULL, offer->sharing, has_hook);
}
