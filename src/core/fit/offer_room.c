/* What is left of a card's offers, given those that are held and the slices that others made. */
#include "core/offer/offer.h"

struct offer *offers_find(const struct offers *offers, const char *name)
{
    VEC_FOREACH(offer, &offers->list)
        if (streq(offer->name, name))
            return offer;
    return NULL;
}

static const struct slice *slice_of(const struct offer *offer, const struct slice *slices, size_t count)
{
    for (size_t i = 0; offer->profile && i < count; i++)
        if (slices[i].profile_id == offer->profile->id && slices[i].start == offer->start)
            return &slices[i];
    return NULL;
}

void offers_respect(struct offers *offers, const struct card *card, const struct slice *slices, size_t count)
{
    bool fills_card = count == 1 && slice_uuid(card, slices) &&
                      card_profile(card, slices->profile_id) == card_full_profile(card);
    struct usage taken = {0};
    size_t known = 0;

    if (!count)
        return;
    VEC_FOREACH(offer, &offers->list)
        if (slice_of(offer, slices, count)) {
            usage_add(&taken, &offer->usage);
            known++;
        }

    VEC_FOREACH(offer, &offers->list) {
        const struct slice *slice = slice_of(offer, slices, count);

        if (slice && slice_uuid(card, slice)) {
            /* It cannot be cut smaller, so it serves any size that it holds. */
            offer->sized = true;
            offer->fit.above = offer->hardware_above = (struct size){0};
            offer->rank = (unsigned)(slice - slices);
        } else if (fills_card && !offer->profile && offer->sharing == SHARING_NONE) {
            offer->sized = false; /* that slice stands in for the card, and has its own offer for sizes */
        } else if (known < count || !counters_allow(&offers->counters, &taken, &offer->usage)) {
            offer->closed = "overlaps a slice that gpucarve did not make";
            offer->unusable = offer->overlapped = true;
        } else {
            offer->rank += (unsigned)count;
        }
    }
}

struct usage offers_held(const struct offers *offers)
{
    struct usage held = {0};

    VEC_FOREACH(offer, &offers->list)
        if (offer->held)
            usage_add(&held, &offer->usage);
    return held;
}

bool offer_is_free(const struct offers *offers, const struct offer *offer, const struct usage *held)
{
    return !offer->closed && !offer->held && counters_allow(&offers->counters, held, &offer->usage);
}

/* Taking them in order is as good as any choice: offers of one name are the same size, and only ever compete
 * for a counter that all of them use alike. */
unsigned offers_most_at_once(const struct offers *offers, const char *resource_name, const struct usage *held)
{
    struct usage taken = held ? *held : (struct usage){0};
    unsigned count = 0;

    VEC_FOREACH(offer, &offers->list)
        if (offer->shares <= 1 && streq(offer->resource_name, resource_name) &&
            offer_is_free(offers, offer, &taken)) {
            usage_add(&taken, &offer->usage);
            count++;
        }
    return count;
}
