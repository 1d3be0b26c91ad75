#include "view/card_layout.h"

#include "base/format.h"
#include "base/quantity.h"
#include "core/cluster/published_offers.h"

#include <sys/param.h>

#define EIGHTHS ((uint64_t)8)
#define UNITS_STEP 4

/* No device gives the card's memory unless the card is offered whole. Otherwise it follows from a piece's
 * memory and its part of the card or, failing that, is the sum of the slices. */
static uint64_t card_memory(const struct offers *offers)
{
    uint64_t scaled = 0, slices[PLACEMENT_UNITS_MAX] = {0}, sum = 0;

    VEC_FOREACH(offer, &offers->list) {
        uint64_t part_ppm = offer->fit.up_to.of[MEASURE_FRACTION];

        if (!offer->profile && offer->sharing != SHARING_MPS)
            return offer->sized ? offer_rated_mib(offer) : rated_mib(offer->memory_mib);
        if (part_ppm)
            scaled = MAX(scaled, offer_rated_mib(offer) * WHOLE_PPM / part_ppm);
        slices[offer->start] = MAX(slices[offer->start], rated_mib(offer->memory_mib));
    }
    for (size_t i = 0; i < PLACEMENT_UNITS_MAX; i++)
        sum += slices[i];
    return scaled ? scaled : sum;
}

/* How many eighths of the card the offer's slice takes, going by the memory in the profile's name. */
static uint64_t eighths_of(const struct offer *offer, uint64_t card_mib)
{
    uint64_t memory_mib = MAX(card_mib, 1);
    const char *gb = offer->profile ? strstr(offer->profile->name, "g.") : NULL;

    if (!gb)
        return EIGHTHS;

    uint64_t nominal_mib = MIN(strtoull(gb + 2, NULL, 10), INT32_MAX) * MIB_PER_GIB;
    return MIN(MAX((nominal_mib * EIGHTHS + memory_mib / 2) / memory_mib, 1), EIGHTHS);
}

/* A card has 4, 8 or 12 placement units, and no device says which. This gives the fewest at which every slice
 * ends within the card, and has a unit for each of its compute slices. */
static uint64_t card_units(const struct offers *offers, uint64_t card_mib)
{
    uint64_t units = UNITS_STEP;

    VEC_FOREACH(offer, &offers->list) {
        uint64_t eighths = eighths_of(offer, card_mib);
        uint64_t compute =
            offer->profile ? MIN(strtoull(offer->profile->name, NULL, 10), PLACEMENT_UNITS_MAX) : 0;

        while (units < PLACEMENT_UNITS_MAX &&
               (offer->start * EIGHTHS > (EIGHTHS - eighths) * units || compute * EIGHTHS > eighths * units))
            units += UNITS_STEP;
    }
    return units;
}

static uint64_t part_of_card(const struct offer *offer, uint64_t card_mib)
{
    uint64_t part_ppm = eighths_of(offer, card_mib) * WHOLE_PPM / EIGHTHS;

    if (offer->sized)
        return MIN(offer->fit.up_to.of[MEASURE_FRACTION], WHOLE_PPM);
    return offer->replicas ? part_ppm * MIN(offer->shares, offer->replicas) / offer->replicas : part_ppm;
}

/* Within a card or slice, the shares that are held come first. */
static int compare_segments(const void *left, const void *right)
{
    const struct segment *a = left, *b = right;

    if (a->at_ppm != b->at_ppm)
        return COMPARE(a->at_ppm, b->at_ppm);
    if (!a->holder != !b->holder)
        return a->holder ? -1 : 1;
    return COMPARE(a->offer, b->offer);
}

struct card_layout card_layout_of(const struct fit_card *card)
{
    struct card_layout layout = {.memory_mib = card_memory(card->offers), .free = fit_free(card)};
    uint64_t units = card_units(card->offers, layout.memory_mib);
    offer_refs free_pieces = fit_free_pieces(card);

    VEC_FOREACH(hold, &card->holds)
        VEC_PUSH(&layout.segments, {.offer = hold->offer, .holder = hold->holder});
    VEC_FOREACH(piece, &free_pieces)
        VEC_PUSH(&layout.segments, {.offer = *piece});
    VEC_FREE(&free_pieces);
    VEC_FOREACH(segment, &layout.segments) {
        segment->at_ppm = (uint64_t)segment->offer->start * WHOLE_PPM / units;
        segment->part_ppm = part_of_card(segment->offer, layout.memory_mib);
    }
    VEC_SORT(&layout.segments, compare_segments);
    return layout;
}

void card_layout_clear(struct card_layout *layout)
{
    VEC_FREE(&layout->segments);
}

char *offer_label(const struct offer *offer)
{
    CLEANUP_FREE char *memory = format_memory(offer_rated_mib(offer));

    if (offer->sharing == SHARING_TIME_SLICING)
        return xasprintf("%u/%u time", offer->shares, offer->replicas);
    return xasprintf("%s %s", offer_rated_mib(offer) ? memory : "whole",
                     offer->sharing == SHARING_MPS ? "MPS"
                     : offer->profile              ? "slice"
                                                   : "card");
}
