/* The planner: chooses the node and the cards for one pod after another. The controller and `gpucarve replay`
 * both call it. docs/planner.md describes its choices. */
#pragma once

#include "core/planner/card_choice.h"

/* `object` is a trimmed unbound pod. `mode` is for a pod that does not name its own. The caller clears `out`,
 * also on failure. */
int planned_pod_read(const json_t *object, enum placement_mode mode, bool own_claims, bool flat,
                     struct planned_pod *out, struct error *err);
void planned_pod_clear(struct planned_pod *pod);
/* Keeps the pod and its claims off those models. `models` is an array that outlives it, or NULL. */
void planned_pod_exclude_models(struct planned_pod *pod, json_t *models);

/* Cards of several models are given to a pod only if no node has enough of one. */
bool planner_demands_one_model(const struct cluster_model *model, const struct planned_pod *pod);

struct plan {
    struct model_node *node; /* NULL if it chose none */
    struct card_choice cards;
    strings devices;     /* the names of the pieces, once the plan is committed */
    unsigned candidates; /* how many nodes could have taken the pod */
    bool unjudged;       /* the pod has a rule that only the scheduler can judge */
};

/* Also sets the pod's `one_model`. */
struct plan planner_choose(struct cluster_model *model, struct planned_pod *pod);
/* Takes the plan's room in the model, and names its devices. `id` makes those of its exact
 * shares unique, as in exact_share_name. */
void planner_commit(struct cluster_model *model, const struct planned_pod *pod, struct plan *plan,
                    const char *id);
void plan_clear(struct plan *plan);

/* For a pod that fits nowhere now: its pieces on an idle node of the cluster, which gets more of the same
 * cards if it has too few. `cards` gets that node. Returns false if no such node could serve the pod, or if
 * one has its pieces free and lacks something else. */
bool planner_choose_on_idle_node(const struct cluster_model *model, const struct planned_pod *pod,
                                 struct fit_node *cards, fit_placements *out);
