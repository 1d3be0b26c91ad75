/* Builds the planner's model from the caches, with the room that earlier plans have reserved. */
#pragma once

#include "core/planner/planner.h"
#include "core/reconcile/pending_pod.h"

struct reservations {
    struct cluster_model model;
    json_t *group_nodes; /* where each group is or is meant to be, by group_key */
};

struct reservations reservations_make(const struct cached_objects *objects, const struct snapshot *snapshot,
                                      const pending_pods *pending, bool flat);
void reservations_clear(struct reservations *reservations);

/* The node of the pod's group, or NULL if it is in none or is the first member. */
const char *reservations_group_node(const struct reservations *reservations, const json_t *pod);
void reservations_note_group(struct reservations *reservations, const json_t *pod, const char *node);
