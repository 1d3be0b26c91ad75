/* Works out the sizes and numbers of the shares into which a card or a slice is divided. */
#pragma once

#include "core/card/size.h"
#include "core/offer/card_config.h"

/* The card or slice that is divided. */
struct share_source {
    bool is_slice;
    uint64_t memory_mib;
    uint64_t mps_mib;     /* what MPS clients can have of that */
    unsigned mps_clients; /* the most that its MPS server takes */
};

/* `profile` is NULL for the card itself. */
struct share_source share_source_of(const struct card *card, const struct profile *profile,
                                    uint64_t memory_mib);

/* Shares of one size. */
struct share_size {
    char *label;         /* in their names, such as "mps-3of8" */
    char *resource_name; /* under which a pod can request them by count, or NULL */
    unsigned count;      /* of offers */
    uint32_t part;       /* of the division's budget, that each takes */
    unsigned shares;     /* how many equal shares each is, under `replicas` */
    uint64_t memory_mib, rated_mib;
};

struct division {
    VEC(struct share_size) sizes; /* ascending */
    uint32_t budget;
    bool replaces_whole;
    bool overlaps;         /* not all of the offers can be held at once */
    unsigned client_limit; /* set if the budget alone would let in more clients than MPS takes */
};

/* Divides a card or slice into at most `most_offers` offers, or more if none overlap. */
struct division division_make(const struct share_config *config, const struct share_source *source,
                              unsigned most_offers);
void division_clear(struct division *division);
