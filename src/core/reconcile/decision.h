/* Turns the planner's choice for a pod into a decision: the JSON object
 *
 *   {"node", "devices", "reason", "claims"}
 *
 * where "claims" are the ResourceClaims to create, each with its part of the plan (core/api/plan.h). "node"
 * and "devices" are missing if the pod is left to the scheduler. */
#pragma once

#include "core/dra/claim.h"
#include "core/planner/planner.h"

/* Takes the plan's room in the model. `plans` is how often a place has been chosen for the pod before. */
json_t *decision_of_plan(struct cluster_model *model, const struct planned_pod *pod, struct plan *plan,
                         struct claim_options options, unsigned plans);
/* The general request, for which the scheduler makes every choice. */
json_t *decision_for_scheduler(const struct planned_pod *pod, struct claim_options options, unsigned plans,
                               const char *reason);
