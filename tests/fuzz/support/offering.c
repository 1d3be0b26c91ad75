#include "support/offering.h"

#include "core/card/models.h"
#include "core/dra/node_template.h"
#include "support/fuzz.h"

int offering_make(const struct policy *policy, const char *gpus, bool overlap, struct offering *out,
                  struct error *err)
{
    REQUIRE(models_inventory(gpus, &out->inventory, err) == 0);
    if (policy_decide(policy, &(struct mig_choice){0}, &out->inventory, &out->decisions, err) < 0)
        return -1;
    offering_complete(out, overlap);
    return 0;
}

void offering_complete(struct offering *offering, bool overlap)
{
    const struct inventory *inventory = &offering->inventory;

    offering->offers = xcalloc(inventory->cards.count, sizeof(*offering->offers));
    offering->catalog = (struct catalog){.driver_version = inventory->driver_version,
                                         .cuda_version = inventory->cuda_version};
    for (size_t i = 0; i < inventory->cards.count; i++) {
        struct card *card = &inventory->cards.items[i];
        struct card_config *config = &offering->decisions.card_configs.items[i];

        card_config_adapt(config, card, &(struct card_constraints){.overlap = overlap},
                          &offering->decisions.warnings);
        template_furnish(card, config);
        offering->offers[i] = offers_make(card, config);
        if (!config->excluded)
            VEC_PUSH(&offering->catalog.listings,
                     {.card = card, .config = config, .offers = &offering->offers[i]});
    }
}

void offering_clear(struct offering *offering)
{
    for (size_t i = 0; offering->offers && i < offering->inventory.cards.count; i++)
        offers_clear(&offering->offers[i]);
    free(offering->offers);
    VEC_FREE(&offering->catalog.listings);
    decisions_clear(&offering->decisions);
    inventory_clear(&offering->inventory);
}
