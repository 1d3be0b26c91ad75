/* Whether a pod may run on a node at all, GPUs aside. */
#pragma once

#include "base/json.h"

/* As trim_node, with "labels" and "taints" too. */
json_t *trim_node_for_placement(json_t *node);

/* By its node selector, required node affinity and tolerations, and the node's being cordoned. With NULL for
 * `node`, which is such a digest, nothing is known against it. */
bool pod_may_use_node(const json_t *pod, const json_t *node);
