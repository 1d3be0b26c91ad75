/* Measures how much of a card is free. `gpucarve status` and the node daemon's metrics both report these
 * figures, so they agree. The node daemon calls:
 *
 *     CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(&offers);
 *     struct fit_free memory = fit_free(&card);
 */
#pragma once

#include "core/fit/node.h"

/* "Free" figures add up the same pieces: those of fit_free_pieces, or one exact share of all that
 * is left on a card that has such shares. */
struct fit_free {
    uint64_t granted_mib; /* usable, in the offers that are held */

    uint64_t usable_mib; /* free. A time-sliced share counts as its equal part */
    uint64_t rated_mib;  /* free, as requests count it. A time-sliced share counts as nothing */
    unsigned pieces, time_sliced_shares;

    uint64_t largest_usable_mib;  /* of the largest free card, slice or MPS share */
    uint64_t largest_request_mib; /* the largest request by size that a free offer serves */
};

struct fit_free fit_free(const struct fit_card *card);

typedef VEC(const struct offer *) offer_refs;

/* Free offers that could all be held at once, found by taking the largest that fits each time. Equal shares
 * are taken one by one. The caller frees the array. */
offer_refs fit_free_pieces(const struct fit_card *card);

/* The part of `card_mib`, the card's usable memory, that no offer could hand out beside those that are held.
 * Memory behind a closed offer is not stranded. */
uint64_t fit_stranded_mib(const struct fit_card *card, uint64_t card_mib);

/* How many more cards, slices or equal shares of that resource name could be held at once. */
unsigned fit_count_named(const struct fit_card *card, const char *resource_name);
/* The same for the offers that differ from `model` only in their placement. */
unsigned fit_count_like(const struct fit_card *card, const struct offer *model);
