/* A pod that the scheduler has refused, with what it takes to tell where it would run. */
#pragma once

#include "core/budget/allowance.h"
#include "core/eviction/view.h"
#include "core/planner/planner.h"
#include "core/planner/pod_rules.h"
#include "core/planner/written_claims.h"

struct waiting_pod {
    const json_t *object;
    struct planned_pod planned;
    struct written_claims written; /* with no `specs` for a rewritten pod */
    struct pod_rules rules;
    struct allowance allowance;
    unsigned pieces;
    bool has_refused_nodes; /* which the scheduler refuses for a cause that the planner cannot see */
};

/* Whether the scheduler has refused a cached pod, no place is planned for it, and all its claims exist and
 * are free to be allocated. */
bool pod_waits_for_room(const struct eviction_view *view, const json_t *pod);

/* It fails if the planner could not be sure that the pod would run. The caller clears `out`, also then. */
int waiting_pod_read(const struct eviction_view *view, const struct cluster_model *model,
                     const json_t *object, struct waiting_pod *out, struct error *err);
void waiting_pod_clear(struct waiting_pod *pod);

/* Everything but its room: the node's state, and the pod's selectors, tolerations and rules about other pods.
 */
bool waiting_pod_may_use(const struct waiting_pod *pod, const struct model_node *node);
bool waiting_pod_has_host_room(const struct waiting_pod *pod, const struct model_node *node);
bool waiting_pod_fits(struct waiting_pod *pod, const struct model_node *node);
/* Its room on the node (eviction_plan.h), or NULL if it does not fit. */
json_t *waiting_pod_room(struct waiting_pod *pod, struct cluster_model *model, struct model_node *node,
                         int64_t salt);
