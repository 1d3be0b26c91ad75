#include "core/fit/exact.h"

#include "core/offer/exact_share.h"

#include <sys/param.h>

bool fit_exact_share(const struct fit_card *card, const struct offer_filter *filter, struct offer *out)
{
    struct exact_source source = exact_source_of(card->offers);
    uint64_t held_ppm = 0;
    unsigned exact_holds = 0;

    if (!source.eighth || !size_is_set(&filter->size) ||
        !filter_matches_kind(filter, card->offers, source.eighth))
        return false;
    VEC_FOREACH(hold, &card->holds) {
        held_ppm += hold->offer->fit.up_to.of[MEASURE_FRACTION];
        exact_holds += hold->offer->exact;
    }

    uint32_t ppm = exact_share_ppm(&source, &filter->size, (uint32_t)(WHOLE_PPM - MIN(held_ppm, WHOLE_PPM)));

    if (!ppm)
        return false;
    *out = exact_share_offer(&source, ppm);
    return exact_holds < source.most && fit_has_room(card, out);
}
