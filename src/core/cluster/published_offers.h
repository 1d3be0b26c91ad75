/* Parses a card's DRA devices back into the offers that the node daemon made them from. */
#pragma once

#include "core/offer/offer.h"

/* Above the placement units of any card. Every parsed `start` is less. */
#define PLACEMENT_UNITS_MAX 32

/* The offers lack what no device shows: an offer that is not `sized` has no range, and a profile has only its
 * name. */
struct published_offers {
    struct offers offers; /* in the scheduler's order */
    VEC(struct profile *) profiles;
};

/* From the blocks that trim_resource_slice makes: an array of those with offers, and the one with counters or
 * NULL. They must outlive the result. */
struct published_offers *published_offers_new(const char *card_name, json_t *offer_blocks,
                                              json_t *counter_block);
void published_offers_free(struct published_offers *published);
