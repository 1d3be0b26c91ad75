/* MPS shares of any size. A card that is offered in eighths counts its counters in millionths, so the planner
 * can order a share of any other size on the same counters. core/api/plan.h says how it orders one.
 *
 * The share's name holds its size, so the planner, the node and `status` all derive the same offer from
 * it. */
#pragma once

#include "core/offer/offer.h"

/* What a card's exact shares are cut from. */
struct exact_source {
    const struct offer *eighth; /* one of its standing shares; NULL if the card has no exact shares */
    uint64_t pool_mib;          /* what MPS clients can have */
    unsigned most;              /* how many exact shares it can publish at once */
};

struct exact_source exact_source_of(const struct offers *offers);

/* The millionths of the card that serve `size` in full, or else all `free_ppm` if their rated size is enough.
 * It is 0 if neither holds, if the card has no exact shares, or if the share would be nearly all of the
 * card. */
uint32_t exact_share_ppm(const struct exact_source *source, const struct size *size, uint32_t free_ppm);
/* Whether the card has exact shares, and one of that size could run anything. */
bool exact_share_is_usable(const struct exact_source *source, uint32_t ppm);
/* The offer, with no name. It is closed if the card's standing shares are. */
struct offer exact_share_offer(const struct exact_source *source, uint32_t ppm);

/* Such as "gpu-0-mps-400000ppm-5c3b9e01aa". `id` is made of lower-case letters and digits. */
char *exact_share_name(const char *card, uint32_t ppm, const char *id);
/* The size in such a name of that card, or 0 for any other text. */
uint32_t exact_share_in_name(const char *card, const char *name);
/* Whether it is such a name, of any card. */
bool is_exact_share_name(const char *name);
