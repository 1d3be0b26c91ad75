/* Explains why no node could serve a pod, even if the whole cluster were idle. */
#pragma once

#include "core/cluster/request_text.h"
#include "core/cluster/snapshot.h"

/* A reason such as "the largest piece in this cluster is 80Gi", or NULL if some node could serve the pod. It
 * is also NULL if the answer is not certain: the cluster has no card yet, a node is still publishing its
 * offers, or the search gave up. */
char *unschedulable_reason(const struct snapshot *snapshot, const struct fit_pod *pod);
