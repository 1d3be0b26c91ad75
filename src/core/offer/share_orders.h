/* Decides which of the exact shares that claims have ordered a card offers. */
#pragma once

#include "core/offer/offer.h"

/* A device that a claim names. Tenants can write any name, so it may be no share of any card. */
struct share_order {
    const char *name, *namespace;
    bool taken; /* a claim is allocated with it, or a grant holds it */
};

typedef VEC(struct share_order) share_orders;

/* The names of the exact shares that the card named `card` should offer. Where not all fit in its
 * ResourceSlice, the taken ones come first, then those that it offers already, then the earliest.
 *
 * The orders of one namespace that are not yet taken get at most three quarters of the places, so that one
 * tenant cannot keep out the others. */
strings share_orders_choose(const share_orders *orders, const char *card, const struct offers *offers);

/* Makes the exact shares among `offers` those of `names`, which come from share_orders_choose. */
void share_orders_apply(const strings *names, const char *card, struct offers *offers);
