/* The result of applying a policy to the cards of a node. */
#pragma once

#include "core/offer/card_config.h"

typedef VEC(struct card_config) card_configs;

void card_configs_clear(card_configs *list);

/* What the policy makes of each card of an inventory, in its order. */
struct decisions {
    card_configs
        card_configs;      /* before card_config_adapt. Display cards and those with a failure are excluded */
    strings reasons;       /* which file, line and rule decided */
    strings share_sources; /* the file and line that say how the card is shared, or NULL */
    /* For each card, whether a config of mig-parted sets its layout. */
    VEC(bool) by_mig_config;
    /* For each card, whether its rule says "mig: on-demand", and does not merely leave it at that. */
    VEC(bool) asks_on_demand;
    unsigned gpudirect; /* the bits of `enum gpudirect` that a device plugin file asks for */
    strings warnings;   /* such as of a rule that matches nothing */
};

void decisions_clear(struct decisions *decisions);
