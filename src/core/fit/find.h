/* Decides whether a pod fits on a node, and if it does not, why not and what is in its way. A caller that
 * needs no reason uses fit_search, which is several times faster at refusing. */
#pragma once

#include "core/fit/search.h"

/* Ordered by how near the pod is to fitting, so the least over all nodes describes the cluster. */
enum fit_result {
    FIT_FITS,
    FIT_GAVE_UP,      /* the search reached its step limit */
    FIT_FRAGMENTED,   /* enough is free, but not in the pieces that the pod needs */
    FIT_BUSY,         /* it would fit if other claims were released */
    FIT_CLOSED,       /* it needs offers that are closed */
    FIT_TOO_LARGE,    /* the node has the right kind of cards, but they are too small or too few */
    FIT_NO_SUCH_CARD, /* no card that the pod allows has offers of the name and sharing that a request needs
                       */
};

/* On FIT_FITS it adds the offers to `out`, which may be NULL. */
enum fit_result fit_find(const struct fit_node *node, const struct fit_pod *pod, struct fit_options options,
                         fit_placements *out);

/* How many of one request's pieces, up to its count, the node could give if it were idle. */
unsigned fit_most_pieces(const struct fit_node *node, const struct fit_pod *pod,
                         const struct fit_request *request);

/* The free memory of the cards that could serve a pod with one request, summed over any number of nodes. */
struct fit_supply {
    uint64_t free_mib;
    uint64_t piece_mib; /* the smallest piece that would serve the request; 0 if none has memory of its own */
};

void fit_supply_add(struct fit_supply *supply, const struct fit_node *node, const struct fit_pod *pod);
/* Whether that memory would be enough, if it were all in the right pieces. */
bool fit_supply_is_enough(const struct fit_supply *supply, const struct fit_pod *pod);

typedef VEC(const struct fit_holder *) fit_holders;

/* Claims whose release would let the pod fit, none of which could be left out. The pod must fit on the node
 * when it is idle. The caller frees the array. */
fit_holders fit_blockers(const struct fit_node *node, const struct fit_pod *pod);
bool fit_holders_contain(const fit_holders *holders, const struct fit_holder *holder);
