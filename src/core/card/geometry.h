/* Which slices a card can hold together. */
#pragma once

#include "core/card/counters.h"

struct placement {
    const struct profile *profile;
    unsigned start;
    struct usage usage;
};

struct geometry {
    /* Every profile at every start: small before large, and those that break up the card least first. */
    VEC(struct placement) placements;
    /* The smallest set of counters that we found with which placements fit exactly when the hardware can
     * hold them. */
    struct counters counters;
    unsigned unit_counters; /* the first so many, each of total 1, stand for parts of the card's memory */
};

/* It points into the card, which must outlive it. */
struct geometry geometry_of(const struct card *card);
void geometry_clear(struct geometry *geometry);
