/* Events that tell a pod how running under MPS differs from what its author may expect. */
#pragma once

#include "node/state/node_state.h"

/* For a grant that its pods have just received. It does nothing unless the grant runs under MPS. */
void mps_notify_pods(struct node_state *node, const struct grant *grant);
