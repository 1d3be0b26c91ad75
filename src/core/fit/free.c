#include "core/fit/free.h"

#include "core/offer/exact_share.h"

#include <sys/param.h>

/* Adds the offer to `used` if it fits there. An offer of several equal shares is left to the single ones. */
static bool take_if_fits(const struct fit_card *card, struct usage *used, const struct offer *offer)
{
    if (offer->shares > 1 || !counters_allow(&card->offers->counters, used, &offer->usage))
        return false;
    usage_add(used, &offer->usage);
    return true;
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct offer *a = *(const struct offer *const *)left, *b = *(const struct offer *const *)right;

    if (offer_part_mib(a) != offer_part_mib(b))
        return COMPARE(offer_part_mib(b), offer_part_mib(a));
    return a->sized != b->sized ? COMPARE(b->sized, a->sized) : COMPARE(a, b);
}

static offer_refs take_largest_first(const struct fit_card *card, bool closed_too)
{
    offer_refs candidates = {0}, taken = {0};
    struct usage used = card->used;

    VEC_FOREACH(offer, &card->offers->list)
        if (!offer->exact && (closed_too || !offer->closed) && fit_has_room(card, offer))
            VEC_PUSH(&candidates, offer);
    VEC_SORT(&candidates, compare_largest_first);
    VEC_FOREACH(offer, &candidates)
        if (take_if_fits(card, &used, *offer))
            VEC_PUSH(&taken, *offer);
    VEC_FREE(&candidates);
    return taken;
}

offer_refs fit_free_pieces(const struct fit_card *card)
{
    return take_largest_first(card, false);
}

/* On a card that holds an exact share, all that is left can be had as one more. Gives false for any other. */
static bool exact_remainder(const struct fit_card *card, struct offer *out)
{
    struct exact_source source = exact_source_of(card->offers);
    uint64_t held_ppm = 0;
    bool holds_exact = false;

    VEC_FOREACH(hold, &card->holds) {
        held_ppm += hold->offer->fit.up_to.of[MEASURE_FRACTION];
        holds_exact |= hold->offer->exact;
    }
    if (!holds_exact || !source.eighth || source.eighth->closed)
        return false;
    *out = exact_share_offer(&source, (uint32_t)(WHOLE_PPM - MIN(held_ppm, WHOLE_PPM)));
    return out->fit.up_to.of[MEASURE_MEMORY] >= MEMORY_MIN_MIB;
}

struct fit_free fit_free(const struct fit_card *card)
{
    offer_refs pieces = fit_free_pieces(card);
    struct offer rest;
    struct fit_free sums = {.pieces = (unsigned)pieces.count};

    VEC_FOREACH(hold, &card->holds)
        sums.granted_mib += offer_part_mib(hold->offer);
    VEC_FOREACH(piece, &pieces) {
        sums.usable_mib += offer_part_mib(*piece);
        sums.rated_mib += offer_rated_mib(*piece);
        sums.time_sliced_shares += (*piece)->sharing == SHARING_TIME_SLICING;
    }
    VEC_FREE(&pieces);
    if (exact_remainder(card, &rest)) {
        sums.pieces = 1;
        sums.usable_mib = sums.largest_usable_mib = rest.memory_mib;
        sums.rated_mib = sums.largest_request_mib = offer_rated_mib(&rest);
        return sums;
    }

    VEC_FOREACH(offer, &card->offers->list) {
        if (offer->exact || offer->sharing == SHARING_TIME_SLICING || !fit_is_free(card, offer))
            continue;
        sums.largest_usable_mib = MAX(sums.largest_usable_mib, offer->memory_mib);
        if (offer->sized)
            sums.largest_request_mib = MAX(sums.largest_request_mib, offer_rated_mib(offer));
    }
    return sums;
}

uint64_t fit_stranded_mib(const struct fit_card *card, uint64_t card_mib)
{
    offer_refs pieces = take_largest_first(card, true);
    struct fit_free open = fit_free(card);
    uint64_t if_reopened_mib = 0;

    VEC_FOREACH(piece, &pieces)
        if_reopened_mib += offer_part_mib(*piece);
    VEC_FREE(&pieces);
    return card_mib - MIN(card_mib, open.granted_mib + MAX(open.usable_mib, if_reopened_mib));
}

/* Taking them in order is as good as any other choice. Offers of one name have the same size, and compete
 * only for counters that all of them use alike. */
unsigned fit_count_named(const struct fit_card *card, const char *resource_name)
{
    struct usage used = card->used;
    unsigned count = 0;

    VEC_FOREACH(offer, &card->offers->list)
        count += streq(offer->resource_name, resource_name) && fit_is_free(card, offer) &&
                 take_if_fits(card, &used, offer);
    return count;
}

unsigned fit_count_like(const struct fit_card *card, const struct offer *model)
{
    struct usage used = card->used;
    unsigned count = 0;

    VEC_FOREACH(offer, &card->offers->list)
        count += offer->profile == model->profile && offer->sharing == model->sharing &&
                 offer->memory_mib == model->memory_mib &&
                 streq(offer->resource_name, model->resource_name) && fit_is_free(card, offer) &&
                 take_if_fits(card, &used, offer);
    return count;
}
