/* The pods that stay on one node of the planner's model. Each can be taken off the node and put back, to try
 * what its eviction would free. */
#pragma once

#include "core/eviction/view.h"

struct held_claim {
    fit_placements pieces;
    unsigned users; /* the pods that keep it allocated */
    bool shared;    /* a replacement for one of them could join it */
    bool of_group;
};

struct occupant {
    json_t *pod;
    int64_t priority, created_s;
    VEC(struct held_claim *) claims;
    budget_refs budgets;
    double cards; /* roughly how much it holds */
    bool evicted;
};

typedef VEC(struct occupant *) occupant_refs;

struct occupancy {
    struct model_node *node;
    VEC(struct occupant) pods;
    VEC(struct held_claim *) claims;
    bool has_overdue_pod; /* a victim or a GPU pod, so another might not end either */
};

/* The node must have been through release_leaving. */
struct occupancy occupancy_of(const struct eviction_view *view, struct model_node *node);
/* Those that are evicted stay off the node. */
void occupancy_clear(struct occupancy *occupancy);

void occupancy_evict(struct occupancy *occupancy, struct occupant *occupant);
void occupancy_restore(struct occupancy *occupancy, struct occupant *occupant);

/* `card` is a position in the node. */
bool occupant_is_on_card(const struct occupant *occupant, size_t card);
