/* Where a pod stands on its way through the planner, as the caches show it. */
#pragma once

#include "core/reconcile/actions.h"

struct pending_pod {
    json_t *object; /* cached, with "planning" */
    const char *uid;
    json_int_t priority;
    const char *created; /* or NULL */
    size_t arrival;      /* its position in the cache */
    bool gated;
    bool has_room; /* an eviction plan keeps one for it */

    const json_t *budget; /* its verdict (budget_approvals.h), or NULL if its namespace has no budget */

    bool lacks_claims;  /* one of its own claims does not exist */
    bool allocated;     /* the scheduler has taken one of them */
    const json_t *plan; /* that of its first own claim, or NULL */

    /* What this leader has decided and the caches do not show yet (decision.h), or NULL. It owns this. */
    json_t *decision;
};

typedef VEC(struct pending_pod) pending_pods;

/* The pods that have no other gate than the planner's: the highest priority first, and then the oldest.
 * `decisions` and `with_room` are by UID. */
pending_pods pending_pods_read(const struct cached_objects *objects, const json_t *decisions,
                               const json_t *with_room);
void pending_pods_clear(pending_pods *pods);

bool has_own_claims(const struct pending_pod *pod);
/* The node that it is meant for, or NULL. */
const char *pending_pod_node(const struct pending_pod *pod);
/* How often a place has been chosen for it. */
unsigned pending_pod_plans(const struct pending_pod *pod);
