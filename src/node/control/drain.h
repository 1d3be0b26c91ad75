/* The node's side of a drain: close the cards that the Node's annotation names, wait until they are empty,
 * and close NVML so that they can be reset. */
#pragma once

#include "node/cards/discovery.h"
#include "node/control/node_object.h"

/* The first three are set by the owner, and the rest starts zeroed. */
struct drain {
    struct node_state *node;
    const struct node_object *object;
    struct discovery *discovery;

    char *order;             /* the annotation's value, as last acted on */
    bool invalid;            /* some word of it names no card; the others still count */
    unsigned ordered_at;     /* the revision that closed its cards */
    int64_t published_since; /* since when the cluster has had that revision, or 0 */
};

void drain_clear(struct drain *drain);

/* Whether the Node already says that the annotation's cards are drained. */
bool drain_is_reported_done(const struct drain *drain);

/* Early in a reconcile: marks the cards that the annotation names. */
void drain_mark_cards(struct drain *drain);
/* Late in a reconcile: pauses or resumes discovery. Returns the drain's state for the Node, or NULL if there
 * is no drain. */
char *drain_advance(struct drain *drain);
