/* Asks that no node could serve even if it were idle. */
#pragma once

#include "core/cluster/ask.h"

/* Why not, as in "the largest piece in this cluster is 80Gi". NULL if some node could; and also if there is
 * no telling, since the cluster has no card yet or a node's offers are still on their way. */
char *why_unschedulable(const struct snapshot *snapshot, const struct ask *ask);
