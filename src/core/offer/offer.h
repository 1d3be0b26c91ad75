/* Turns a card and its config into offers: everything that the card can be. Each offer becomes one DRA
 * device. core/fit decides which of them are free. */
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
    unsigned shares;   /* how many of the policy's equal shares it stands for, or 0 */
    unsigned replicas; /* how many equal shares there are in all */
    bool exact;        /* a share that was ordered for one claim; see exact_share.h */

    uint64_t memory_mib; /* usable; 0 if unknown. A time-sliced share has all that it shares */
    char *resource_name; /* under which a pod can request it by count, or NULL */

    bool sized; /* it serves the requests by size that are within `fit` */
    struct fit fit;
    struct size hardware_above; /* as `fit.above`, with shares left out of the comparison */
    unsigned rank;              /* its place among the card's offers of the same size, the best first */

    struct usage usage; /* of the card's counters */

    const char *closed; /* why no new claim may have it, or NULL */

    bool limits_container; /* only published_offers_new sets it */

    /* Only the node daemon sets these. */
    bool unusable;   /* prepare refuses it, even for a claim that got it before it closed */
    bool overlapped; /* by a slice that others made */
    bool held;       /* a grant has it. fit_card_of reads this */
};

/* A card's offers. They point into the card's profiles, which must outlive them. */
struct offers {
    VEC(struct offer) list; /* in the order in which the scheduler should try them */
    struct counters counters;
    char *family; /* the resource name under which a pod can request them by size */
};

/* `config` must have been through card_config_adapt. */
struct offers offers_make(const struct card *card, const struct card_config *config);
void offers_clear(struct offers *offers);
/* NULL if there is none of that name. */
struct offer *offers_find(const struct offers *offers, const char *name);

/* Adjusts the offers of a card that is cut on demand to the slices that others made on it. Those slices are
 * offered as they are, and every offer that overlaps them is closed. */
void offers_respect(struct offers *offers, const struct card *card, const struct slice *slices, size_t count);

/* The memory that requests compare with. It is 0 for a time-sliced share, which has no memory of its own. */
uint64_t offer_rated_mib(const struct offer *offer);
/* Its usable memory. A time-sliced share has no limit, and counts as its equal part of what it shares. */
uint64_t offer_part_mib(const struct offer *offer);

bool offer_is_whole_card(const struct offer *offer);
/* "card", "mig", "mps" or "time-slicing". */
const char *offer_isolation(const struct offer *offer);
