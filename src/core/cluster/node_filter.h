/* The scheduler's filters that have nothing to do with GPUs: whether a pod may run on a node, and whether its
 * CPU and memory fit there. */
#pragma once

#include "base/json.h"

/* As trim_node, with "labels" and "taints" too. */
json_t *trim_node_for_placement(json_t *node);

/* Checks the pod's node selector, required node affinity and tolerations, and whether the node is cordoned.
 * `node` comes from trim_node_for_placement. If it is NULL, the answer is true. */
bool pod_may_use_node(const json_t *pod, const json_t *node);
/* Its two halves, for a node that is not NULL. */
bool pod_selects_node(const json_t *pod, const json_t *node);
bool pod_tolerates_node(const json_t *pod, const json_t *node);
/* For a taint with no value. */
bool pod_tolerates_no_schedule(const json_t *pod, const char *key);
/* The weights of the pod's preferred node affinity that the node meets, less those of PreferNoSchedule
 * taints. */
int64_t pod_preference_for_node(const json_t *pod, const json_t *node);

/* A quantity, or a JSON number, as a number. It is 0 for anything else. */
double resource_amount(const json_t *quantity);
/* What a pod with this spec takes of a node's allocatable resources: an object of numbers by resource
 * name. */
json_t *pod_resources(const json_t *spec);
/* Whether `more` fits beside `used`. Resources that `allocatable` does not name are not counted. */
bool resources_fit(json_t *allocatable, const json_t *used, const json_t *more);
void resources_add(json_t *used, json_t *more);
