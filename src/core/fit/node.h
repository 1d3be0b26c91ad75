/* A node's cards, and who holds which of their offers. Every question about what fits is asked of these
 * types:
 *
 *   free.h     how much of a card is free        filter.h   which offers can serve a request
 *   room.h     the room that devices publish     find.h     whether a pod fits on a node, and if not, why
 *
 * The node daemon makes a card from its own offers, with fit_card_of. Everything else gets cards from the
 * cluster's snapshot. To try "what if", copy a node, and then hold and release offers on the copy. */
#pragma once

#include "core/offer/offer.h"

/* An allocated claim. core/fit compares holders by address, and reads none of the members. */
struct fit_holder {
    const char *namespace, *claim;
    json_t *pods, *uids; /* the names and UIDs of the pods that it is reserved for */
};

struct fit_hold {
    const struct offer *offer;
    const struct fit_holder *holder; /* NULL if it is not known */
};

/* It owns only `holds`. Many cards may point to the same offers. */
struct fit_card {
    const char *name, *uuid, *product, *architecture, *driver_version; /* NULL only after fit_card_of */
    unsigned index;
    unsigned numa_node, nvlink_group; /* each is its number plus 1, and 0 if the card has none */
    const struct offers *offers;
    struct usage used; /* the sum of the holds */
    VEC(struct fit_hold) holds;
};

struct fit_node {
    VEC(struct fit_card) cards; /* by index */
};

/* One offer that a pod could get. */
struct fit_placement {
    size_t card; /* its position in the node, so that it is valid for a copy too */
    const struct offer *offer;
    size_t request; /* the position of the request that it serves, in the fit_pod */
};

typedef VEC(struct fit_placement) fit_placements;

/* A card on which the offers that are marked `held` are held. */
struct fit_card fit_card_of(const struct offers *offers);
/* A copy on which nothing is held. */
struct fit_card fit_card_idle(const struct fit_card *card);
void fit_card_clear(struct fit_card *card);
void fit_card_hold(struct fit_card *card, const struct offer *offer, const struct fit_holder *holder);
/* Undoes one such hold, if there is any. */
void fit_card_release(struct fit_card *card, const struct offer *offer);
/* Undoes usage_add. */
void fit_usage_subtract(struct usage *sum, const struct usage *part);

/* Whether the offer is not held and overlaps nothing that is. It may be closed. */
bool fit_has_room(const struct fit_card *card, const struct offer *offer);
/* Whether a new claim could get the offer: it is open, and there is room for it. */
bool fit_is_free(const struct fit_card *card, const struct offer *offer);

/* Whether two cards have in common what the SAME_ bits of a request ask for. */
bool fit_cards_are_alike(const struct fit_card *a, const struct fit_card *b, unsigned same);

/* Copies the holds, and shares the offers. */
struct fit_node fit_node_copy(const struct fit_node *node);
void fit_node_clear(struct fit_node *node);
void fit_hold(struct fit_node *node, const fit_placements *placements, const struct fit_holder *holder);

/* The exact shares that are held. They are in no card's offers, which equal cards share. */
typedef VEC(struct offer *) exact_offers;

/* Holds the offer with a device's name, and returns false if there is none. An exact share is added to
 * `made`, which must outlive the hold. */
bool fit_hold_device(struct fit_node *node, const char *device, const struct fit_holder *holder,
                     exact_offers *made);
void exact_offers_clear(exact_offers *offers);
/* Returns false if the device of that name is not held. */
bool fit_find_hold(const struct fit_node *node, const char *device, struct fit_placement *out);

/* Frees every offer that `holder` has on the node. */
void fit_release(struct fit_node *node, const struct fit_holder *holder);
