/* Trials: what the scheduler would make of an ask on one node, as things are or as they might be. */
#pragma once

#include "core/cluster/ask.h"

/* A zeroed one is how things are. */
struct supposition {
    bool all_open;        /* no offer is closed */
    bool all_free;        /* no claim holds anything */
    bool any_placement;   /* several pieces need not have the same one */
    const bool *released; /* whether each of the fleet's holders has let go; or NULL */
};

/* It takes the first offer that fits, the hardest want first. For one want that is exact. */
bool trial_fits(const struct snapshot *snapshot, const struct cluster_node *host, const struct ask *ask,
                const struct supposition *supposition);

/* If the ask fits as things are, adds what it would get to the holdings of the host's cards. They lose their
 * holders. */
bool trial_place(struct cluster_node *host, const struct ask *ask);

/* How many of the want's pieces, up to its count, the node could give if it were idle. */
unsigned trial_most(const struct cluster_node *host, const struct ask *ask, const struct want *want);

typedef VEC(const struct holder *) holders;

/* Holders whose end would let the ask fit, of which none could be spared. It must fit if all were to end. */
holders trial_obstacles(const struct snapshot *snapshot, const struct cluster_node *host,
                        const struct ask *ask);
