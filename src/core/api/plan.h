/* What the planner writes on the ResourceClaim that it makes for a pod. It stores nothing else, so a new
 * leader reads its predecessor's plans here.
 *
 * The claim is also the order for any exact share that it names: the node publishes that offer for as long as
 * the claim could use it. */
#pragma once

#include "base/json.h"
#include "core/api/names.h"

/* The annotation. docs/planner.md has its members: "node", "devices" and "reason" if a place was chosen. */
#define KEY_PLAN KEY_PREFIX "plan"
/* The label of a claim that names an exact share. Its value is plan_node_label of the node. */
#define KEY_SHARE_ORDER KEY_PREFIX "share-order"

/* The parsed annotation of a ResourceClaim, or NULL if it has none or that is not a JSON object. */
json_t *claim_plan(const json_t *claim);
/* A hash, since a node's name can be too long for a label. */
char *plan_node_label(const char *node);
