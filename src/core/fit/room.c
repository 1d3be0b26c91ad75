#include "core/fit/room.h"

#include "base/quantity.h"
#include "core/fit/free.h"

#include <inttypes.h>
#include <sys/param.h>

static bool has_room_like(const struct fit_card *card, const struct offer *like)
{
    VEC_FOREACH(offer, &card->offers->list)
        if (offer->sized && offer->sharing == SHARING_NONE && offer->rank == like->rank &&
            fits_meet(&(struct fit){offer->hardware_above, offer->fit.up_to},
                      &(struct fit){like->hardware_above, like->fit.up_to}) &&
            fit_is_free(card, offer))
            return true;
    return false;
}

unsigned fit_cards_with_room(const struct fit_node *node, const struct offer *offer)
{
    unsigned cards = 0;

    VEC_FOREACH(card, &node->cards)
        cards += has_room_like(card, offer);
    return cards;
}

unsigned fit_pieces_with_room(const struct fit_node *node, const char *resource_name)
{
    unsigned pieces = 0;

    VEC_FOREACH(card, &node->cards)
        pieces += fit_count_named(card, resource_name);
    return pieces;
}

/* In GiB, rounded up. It is 0 for a piece of unknown size, and -1 if no piece is left. An open share counts
 * as free, or else the node would rewrite its ResourceSlices whenever a pod took or freed a share. */
static int64_t largest_piece_gib(const struct fit_card *card)
{
    int64_t largest = -1;

    VEC_FOREACH(offer, &card->offers->list)
        if (offer->sharing == SHARING_NONE ? fit_is_free(card, offer) : !offer->closed && !offer->exact)
            largest = MAX(largest, (int64_t)howmany(offer->fit.up_to.of[MEASURE_MEMORY], MIB_PER_GIB));
    return largest;
}

static bool is_free_whole(const struct fit_card *card, const char *resource_name)
{
    VEC_FOREACH(offer, &card->offers->list)
        if (offer_is_whole_card(offer) && streq(offer->resource_name, resource_name))
            return fit_is_free(card, offer);
    return false;
}

char *fit_leftover_gib(const struct fit_node *node, const char *resource_name)
{
    struct text list = {0};

    VEC_FOREACH(card, &node->cards) {
        int64_t gib = largest_piece_gib(card);

        if (gib >= 0 && !is_free_whole(card, resource_name))
            text_join(&list, ",", "%" PRId64, gib);
    }
    return text_take(&list);
}
