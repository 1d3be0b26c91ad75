/* Works out where a card's held and free pieces lie, from left to right, for `gpucarve status`. */
#pragma once

#include "core/fit/free.h"

struct segment {
    const struct offer *offer;
    const struct fit_holder *holder; /* NULL for a free piece */
    uint64_t at_ppm, part_ppm; /* where its slice starts on the card, and how much of the card it takes */
};

struct card_layout {
    uint64_t memory_mib; /* of the card, rated; 0 if unknown */
    struct fit_free free;
    VEC(struct segment) segments;
};

struct card_layout card_layout_of(const struct fit_card *card);
void card_layout_clear(struct card_layout *layout);

/* "80Gi card", "10Gi slice", "5.5Gi MPS" or "1/10 time". */
char *offer_label(const struct offer *offer);
