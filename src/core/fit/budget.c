#include "core/fit/budget.h"

#include <sys/param.h>

uint64_t offer_part_mib(const struct offer *offer)
{
    return offer->sharing == SHARING_TIME_SLICING && offer->replicas
               ? offer->memory_mib * offer->shares / offer->replicas
               : offer->memory_mib;
}

static int compare_parts(const void *left, const void *right)
{
    const struct offer *a = *(const struct offer *const *)left, *b = *(const struct offer *const *)right;

    return offer_part_mib(a) != offer_part_mib(b) ? COMPARE(offer_part_mib(b), offer_part_mib(a))
                                                  : COMPARE(a, b);
}

static uint64_t obtainable(const struct offers *offers, bool closed_too)
{
    VEC(const struct offer *) candidates = {0};
    struct usage taken = offers_held(offers);
    uint64_t sum = 0;

    VEC_FOREACH(offer, &offers->list)
        if (!offer->held && (closed_too || !offer->closed))
            VEC_PUSH(&candidates, offer);
    VEC_SORT(&candidates, compare_parts);
    VEC_FOREACH(offer, &candidates)
        if (counters_allow(&offers->counters, &taken, &(*offer)->usage)) {
            usage_add(&taken, &(*offer)->usage);
            sum += offer_part_mib(*offer);
        }
    VEC_FREE(&candidates);
    return sum;
}

struct budget budget_of(const struct offers *offers, uint64_t card_mib)
{
    struct budget budget = {.free = obtainable(offers, false)};
    struct usage held = offers_held(offers);

    VEC_FOREACH(offer, &offers->list)
        if (offer->held)
            budget.granted += offer_part_mib(offer);
        else if (offer->sharing != SHARING_TIME_SLICING && offer_is_free(offers, offer, &held))
            budget.largest = MAX(budget.largest, offer->memory_mib);
    budget.stranded = card_mib - MIN(card_mib, budget.granted + MAX(budget.free, obtainable(offers, true)));
    return budget;
}
