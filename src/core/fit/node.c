#include "core/fit/node.h"

#include "core/offer/exact_share.h"
#include "core/request/request.h"

struct fit_card fit_card_of(const struct offers *offers)
{
    struct fit_card card = {.offers = offers};

    VEC_FOREACH(offer, &offers->list)
        if (offer->held)
            fit_card_hold(&card, offer, NULL);
    return card;
}

struct fit_card fit_card_idle(const struct fit_card *card)
{
    struct fit_card idle = *card;

    idle.used = (struct usage){0};
    memset(&idle.holds, 0, sizeof(idle.holds));
    return idle;
}

void fit_card_clear(struct fit_card *card)
{
    VEC_FREE(&card->holds);
}

void fit_card_hold(struct fit_card *card, const struct offer *offer, const struct fit_holder *holder)
{
    VEC_PUSH(&card->holds, {offer, holder});
    usage_add(&card->used, &offer->usage);
}

void fit_card_release(struct fit_card *card, const struct offer *offer)
{
    VEC_FOREACH(hold, &card->holds)
        if (hold->offer == offer) {
            fit_usage_subtract(&card->used, &offer->usage);
            VEC_REMOVE(&card->holds, hold);
            return;
        }
}

void fit_usage_subtract(struct usage *sum, const struct usage *part)
{
    for (unsigned i = 0; i < COUNTERS_MAX; i++)
        sum->of[i] -= part->of[i];
}

bool fit_has_room(const struct fit_card *card, const struct offer *offer)
{
    if (!counters_allow(&card->offers->counters, &card->used, &offer->usage))
        return false;
    VEC_FOREACH(hold, &card->holds)
        if (hold->offer == offer)
            return false;
    return true;
}

bool fit_is_free(const struct fit_card *card, const struct offer *offer)
{
    return !offer->closed && fit_has_room(card, offer);
}

bool fit_cards_are_alike(const struct fit_card *a, const struct fit_card *b, unsigned same)
{
    return (!(same & SAME_NUMA_NODE) || (a->numa_node && a->numa_node == b->numa_node)) &&
           (!(same & SAME_NVLINK_GROUP) || (a->nvlink_group && a->nvlink_group == b->nvlink_group)) &&
           (!(same & SAME_MODEL) || streq(a->product, b->product));
}

struct fit_node fit_node_copy(const struct fit_node *node)
{
    struct fit_node copy = {0};

    VEC_FOREACH(card, &node->cards) {
        struct fit_card *twin = VEC_PUSH(&copy.cards, fit_card_idle(card));

        twin->used = card->used;
        VEC_FOREACH(hold, &card->holds)
            VEC_PUSH(&twin->holds, *hold);
    }
    return copy;
}

void fit_node_clear(struct fit_node *node)
{
    VEC_CLEAR(&node->cards, fit_card_clear);
}

void fit_hold(struct fit_node *node, const fit_placements *placements, const struct fit_holder *holder)
{
    VEC_FOREACH(placement, placements)
        fit_card_hold(&node->cards.items[placement->card], placement->offer, holder);
}

static const struct offer *offer_named(const struct fit_card *card, const char *device, exact_offers *made)
{
    uint32_t ppm = exact_share_in_name(card->name, device);

    if (!ppm)
        return offers_find(card->offers, device);

    struct exact_source source = exact_source_of(card->offers);

    if (!source.eighth)
        return NULL;

    struct offer share = exact_share_offer(&source, ppm);

    share.name = xstrdup(device);
    return *VEC_PUSH(made, xmemdup(&share, sizeof(share)));
}

bool fit_hold_device(struct fit_node *node, const char *device, const struct fit_holder *holder,
                     exact_offers *made)
{
    VEC_FOREACH(card, &node->cards) {
        const struct offer *offer = after_prefix(device, card->name) ? offer_named(card, device, made) : NULL;

        if (offer) {
            fit_card_hold(card, offer, holder);
            return true;
        }
    }
    return false;
}

void exact_offers_clear(exact_offers *offers)
{
    VEC_FOREACH(offer, offers)
        free((*offer)->name);
    VEC_CLEAR(offers, free_indirect);
}

bool fit_find_hold(const struct fit_node *node, const char *device, struct fit_placement *out)
{
    VEC_FOREACH(card, &node->cards)
        VEC_FOREACH(hold, &card->holds)
            if (streq(hold->offer->name, device)) {
                *out =
                    (struct fit_placement){.card = (size_t)(card - node->cards.items), .offer = hold->offer};
                return true;
            }
    return false;
}

void fit_release(struct fit_node *node, const struct fit_holder *holder)
{
    VEC_FOREACH(card, &node->cards)
        for (size_t i = card->holds.count; i-- > 0;) {
            struct fit_hold *hold = &card->holds.items[i];

            if (hold->holder != holder)
                continue;
            fit_usage_subtract(&card->used, &hold->offer->usage);
            VEC_REMOVE(&card->holds, hold);
        }
}
