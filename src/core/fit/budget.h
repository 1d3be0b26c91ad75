/* Where a card's memory stands: granted, free, or of use to no one. */
#pragma once

#include "core/offer/offer.h"

/* In MiB. What these leave of the card is behind closed offers. */
struct budget {
    uint64_t granted;
    uint64_t free;     /* what more pods could get, taking the largest offer that fits each time */
    uint64_t stranded; /* what no offer could hand out beside those that are held, open or not */
    uint64_t largest;  /* of the free offers that come with memory of their own */
};

struct budget budget_of(const struct offers *offers, uint64_t card_mib);
/* A time-sliced share has no limit, and counts as its equal part. */
uint64_t offer_part_mib(const struct offer *offer);
