/* The node's side of a drain: close the cards, wait until they are empty, and let go of NVML. */
#pragma once

#include "node/daemon.h"

/* Zeroed to begin with. */
struct drain {
    char *order;             /* the annotation's value, as last acted on */
    bool invalid;            /* some word of it names no card; the others still count */
    unsigned ordered_at;     /* the review that did */
    int64_t published_since; /* since when the cluster has had that review's offers, or 0 */
};

/* Whether the node has already answered that the annotation's cards are drained. */
bool drain_is_reported_done(const struct node *node);

/* Early in a review: marks the cards that the annotation names. */
void drain_mark_cards(struct drain *drain, struct node *node);
/* Late in a review: stops or starts discovery. Gives the node's answer, or NULL if there is no order. */
char *drain_advance(struct drain *drain, struct node *node);
