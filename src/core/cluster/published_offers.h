/* A shape: a card's offers, as they are read back from its devices. Like cards have one shape between them.
 */
#pragma once

#include "core/card/counters.h"
#include "core/card/size.h"
#include "core/offer/card_config.h"

/* Most members mean what they do in `struct offer`. Strings point into the digests. */
struct listed {
    const char *suffix;  /* of its name, after that of the card */
    const char *profile; /* or NULL */
    unsigned start;
    enum sharing sharing;
    unsigned shares, replicas;
    const char *resource_name, *family, *closed;
    bool sized;
    struct fit fit;
    struct size hardware_above;
    unsigned rank;
    struct usage usage;

    uint64_t usable_mib;
    uint64_t rated_mib;        /* 0 for a time-sliced share, which has no memory of its own */
    uint64_t at_ppm, part_ppm; /* where its slice starts on the card, and how much of the card it takes */
};

struct shape {
    VEC(struct listed) offers; /* in the scheduler's order */
    struct counters counters;
    uint64_t memory_mib; /* of the card, rated; 0 if unknown */
};

/* From an array of blocks of offers, and a block of counters or NULL. They must outlive it. */
struct shape *shape_new(json_t *offer_blocks, json_t *counter_block);
void shape_free(struct shape *shape);

/* "card", "mig", "mps" or "time-slicing". */
const char *listed_isolation(const struct listed *offer);
/* "80Gi card", "10Gi slice", "5.5Gi MPS" or "1/10 time". */
char *listed_label(const struct listed *offer);
