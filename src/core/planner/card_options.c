#include "core/planner/card_options.h"

#include "core/dra/planned_claim.h"
#include "core/fit/exact.h"

#include <sys/param.h>

static bool is_option(const struct fit_card *card, const struct offer_filter *filter,
                      const struct offer *offer)
{
    return filter_selects(filter, card->offers, offer) && fit_is_free(card, offer);
}

static bool repeats_earlier_option(const struct fit_card *card, const struct offer_filter *filter,
                                   const struct offer *offer)
{
    for (const struct offer *earlier = offer; earlier-- > card->offers->list.items;)
        if (offers_look_alike(earlier, offer) && is_option(card, filter, earlier))
            return true;
    return false;
}

bool card_options_visit(const struct fit_card *card, const struct offer_filter *filter,
                        bool (*visit)(const struct offer *offer, void *context), void *context)
{
    const struct offer *unsliced = NULL;
    bool has_slice = false;
    struct offer exact;

    VEC_FOREACH(offer, &card->offers->list) {
        if (!offer->profile && unsliced)
            continue;
        if (!is_option(card, filter, offer))
            continue;
        if (!offer->profile) {
            unsliced = offer;
        } else if (!repeats_earlier_option(card, filter, offer)) {
            has_slice = true;
            if (visit(offer, context))
                return true;
        }
    }
    /* A card gives a slice if it can, since that is isolated by hardware. */
    if (has_slice)
        return false;
    /* An exact share takes the place of a standing share, or of the whole card, that is larger than
     * needed. */
    if (fit_exact_share(card, filter, &exact) && !exact.closed &&
        (!unsliced || exact.fit.up_to.of[MEASURE_FRACTION] < unsliced->fit.up_to.of[MEASURE_FRACTION]))
        return visit(&exact, context);
    return unsliced && visit(unsliced, context);
}

double offer_card_part(const struct fit_card *card, const struct offer *offer)
{
    uint64_t card_mib = 1;

    if (offer->sized)
        return (double)offer->fit.up_to.of[MEASURE_FRACTION] / WHOLE_PPM;
    if (offer->replicas && !offer->profile)
        return (double)offer->shares / offer->replicas;
    VEC_FOREACH(each, &card->offers->list)
        card_mib = MAX(card_mib, each->memory_mib);
    return offer_is_whole_card(offer) ? 1 : (double)offer_part_mib(offer) / (double)card_mib;
}

double card_free_part(const struct fit_card *card)
{
    bool open = false;
    double held = 0;

    VEC_FOREACH(offer, &card->offers->list)
        open |= !offer->closed;
    VEC_FOREACH(hold, &card->holds)
        held += offer_card_part(card, hold->offer);
    return open ? MAX(1 - held, 0) : 0;
}
