/* Searches a node for the cheapest set of pods whose eviction lets a waiting pod in. Moves and preemption
 * both use it. The result is exact on small nodes. On large ones it is at least as good as the scheduler's
 * way, which takes all candidates off and then puts back each that still fits. It never has a pod too many.
 */
#pragma once

#include "core/eviction/occupancy.h"

/* The members are compared in this order, and less is better. */
struct eviction_cost {
    unsigned broken_budgets;
    int64_t top_priority; /* 0 for moves */
    unsigned pods;
    int64_t priority_sum;
    double cards;
    int64_t age_sum; /* young pods have less work to lose */
};

/* The caller sets the first group of members, and may use one search for many nodes. */
struct victim_search {
    bool moves;      /* no budget may be broken, and priorities do not count */
    unsigned pieces; /* how many the waiting pod needs */
    int64_t now_s;
    bool (*fits)(struct occupancy *occupancy, void *context);
    /* Called while a set that is cheaper than any so far is evicted. It returns whether the set will do. */
    bool (*accept)(struct occupancy *occupancy, void *context);
    void *context;

    bool found;
    struct eviction_cost best;
    unsigned branches; /* that have been tried on all nodes */
};

/* `lacks_host_room` is whether the node is short of CPU, memory or the like. Returns whether the pod would
 * fit with all candidates gone. The node ends as it was. */
bool victim_search_node(struct victim_search *search, struct occupancy *occupancy, occupant_refs *candidates,
                        bool lacks_host_room);
