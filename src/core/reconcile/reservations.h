/* Builds the planner's model from the caches, with the room that earlier plans have reserved. */
#pragma once

#include "core/planner/planner.h"
#include "core/reconcile/pending_pod.h"
#include "core/reconcile/running_plans.h"

struct reservations {
    struct cluster_model model;
    json_t *group_nodes; /* where each group is or is meant to be, by group_key */
};

struct reservations reservations_make(const struct cached_objects *objects, const struct snapshot *snapshot,
                                      const pending_pods *pending, const struct running_plans *plans,
                                      bool flat);
/* The cluster as it will be once the running plans are done, and the pods that are leaving have left. It also
 * counts those plans against the view's budgets. */
struct reservations reservations_after_evictions(const struct cached_objects *objects,
                                                 const struct snapshot *snapshot,
                                                 const struct running_plans *plans,
                                                 const struct eviction_view *view);
void reservations_clear(struct reservations *reservations);

/* The node of the pod's group, or NULL if it is in none or is the first member. */
const char *reservations_group_node(const struct reservations *reservations, const json_t *pod);
void reservations_note_group(struct reservations *reservations, const json_t *pod, const char *node);
