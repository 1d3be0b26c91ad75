#include "support/offering.h"

#include "core/fit/free.h"
#include "support/planning.h"
#include "support/test.h"

struct offering offering_of(const char *gpus, const char *policy, bool overlap)
{
    struct offering offering = {.inventory = inventory_of(gpus), .catalog.room = true};
    const struct card *cards = offering.inventory.cards.items;

    offering.decisions = decide(policy, &offering.inventory);
    offering.catalog.driver_version = offering.inventory.driver_version;

    struct card_config *configs = offering.decisions.card_configs.items;

    for (size_t i = 0; i < offering.inventory.cards.count; i++) {
        card_config_adapt(&configs[i], &cards[i], &(struct card_constraints){.overlap = overlap}, NULL);
        VEC_PUSH(&offering.cards, offers_make(&cards[i], &configs[i]));
    }
    for (size_t i = 0; i < offering.cards.count; i++)
        VEC_PUSH(&offering.catalog.listings, {&cards[i], &configs[i], &offering.cards.items[i]});
    return offering;
}

void offering_clear(struct offering *offering)
{
    VEC_FREE(&offering->catalog.listings);
    VEC_CLEAR(&offering->cards, offers_clear);
    decisions_clear(&offering->decisions);
    inventory_clear(&offering->inventory);
}

struct offer *offering_find(const struct offering *offering, const char *name)
{
    VEC_FOREACH(offers, &offering->cards)
        VEC_FOREACH(offer, &offers->list)
            if (streq(offer->name, name))
                return offer;
    fail_with(name, __FILE__, __LINE__);
}

bool is_free(const struct offers *offers, const struct offer *offer)
{
    CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(offers);

    return fit_is_free(&card, offer);
}

unsigned count_free(const struct offers *offers, const char *resource_name)
{
    CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(offers);

    return fit_count_named(&card, resource_name);
}
