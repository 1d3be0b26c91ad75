/* Offers: all that a card can be under its plan. Each becomes one DRA device. */
#pragma once

#include "core/card/counters.h"
#include "core/card/size.h"
#include "core/offer/card_config.h"

/* The most devices that can have counters in common, in a ResourceSlice of Kubernetes 1.34. */
#define OFFERS_OVERLAPPING_MAX 128

struct offer {
    char *name;
    const struct profile *profile; /* of the slice that it is or shares; NULL for the card */
    unsigned start;

    enum sharing sharing;
    unsigned shares;   /* how many equal shares it is; 0 if it is not made of such */
    unsigned replicas; /* and out of how many */

    uint64_t memory_mib; /* usable; 0 if unknown. A time-sliced share has all that it shares */
    char *resource_name; /* that it answers to by count, or NULL */

    bool sized; /* it answers to sizes, within `fit` */
    struct fit fit;
    struct size hardware_above; /* as `fit.above`, with shares left out of the comparison */
    unsigned rank;              /* its place among the card's offers of the same size, the best first */

    struct usage usage;

    /* What the node daemon knows of it now. */
    const char *closed; /* why no new claim may have it, or NULL */
    bool unusable;      /* nor may a claim that was given it before it closed */
    bool overlapped;    /* by a slice that others made */
    bool held;
};

/* They point into the card, which must outlive them. */
struct offers {
    VEC(struct offer) list; /* in the order in which the scheduler should try them */
    struct counters counters;
};

/* `plan` has been through card_config_adapt. */
struct offers offers_make(const struct card *card, const struct card_config *config);
void offers_clear(struct offers *offers);
struct offer *offers_find(const struct offers *offers, const char *name);

/* Takes account of slices that others made on a card that is cut on demand. They are offered as they are, and
 * all that overlaps them is closed. */
void offers_respect(struct offers *offers, const struct card *card, const struct slice *slices, size_t count);

/* The sum of the offers that are `held`. */
struct usage offers_held(const struct offers *offers);
/* Whether an offer is open, and fits beside `held`. */
bool offer_is_free(const struct offers *offers, const struct offer *offer, const struct usage *held);

/* How many units of `resource_name` (cards, slices or equal shares) can be held at once beside `held`, which
 * may be NULL. */
unsigned offers_most_at_once(const struct offers *offers, const char *resource_name,
                             const struct usage *held);

/* "card", "mig", "mps" or "time-slicing". */
const char *offer_isolation(const struct offer *offer);
