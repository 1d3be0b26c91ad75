/* Trims pods and nodes to what the planner reads. */
#pragma once

#include "base/json.h"

enum host_resource {
    HOST_CPU, /* in thousandths of a core */
    HOST_MEMORY,
    HOST_RESOURCE_COUNT,
};

struct host_amounts {
    int64_t of[HOST_RESOURCE_COUNT];
};

/* Of a pod that has not ended. It has "node" once it is bound, and the blocks "labels" and "needs". "needs"
 * holds what pod_host_amounts reads, "other" resources if there are any, the text of its "request" if it was
 * rewritten, the terms of its required anti-affinity in "excludes", its quota "scopes", and the flags
 * "mapped" (Kubernetes has made a claim for its limits), "gpu", "managed" and "daemon". */
json_t *planner_trim_pod(json_t *pod);
/* The members that an unbound pod needs too: "priority", "created", the word of its "placement", and the
 * scheduling rules of its "spec". */
json_t *planner_trim_unbound_pod(json_t *pod);
/* As trim_node_for_placement, with the block "allocatable". */
json_t *planner_trim_node(json_t *node);

/* The values of those blocks. */
json_t *pod_needs(const json_t *trimmed_pod);
json_t *pod_labels(const json_t *trimmed_pod);
json_t *node_allocatable(const json_t *trimmed_node);

struct host_amounts pod_host_amounts(const json_t *trimmed_pod);
struct host_amounts node_host_amounts(const json_t *trimmed_node);
bool host_amounts_fit(const struct host_amounts *wanted, const struct host_amounts *free);
/* Adds `times` the part, which may be negative. */
void host_amounts_add(struct host_amounts *sum, const struct host_amounts *part, int times);
