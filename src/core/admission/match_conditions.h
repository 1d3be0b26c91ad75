/* The webhook's matchConditions: CEL that the API server evaluates to decide whether to call the webhook
 * at all. They skip only objects that admission would not change. */
#pragma once

#include "core/admission/peers.h"

/* True for a pod that asks for a GPU or tries to. The names in `leave` must come from leave_add. */
char *filter_for_pods(const strings *leave, const struct peer_settings *peers);
/* True for any other pod that asks KAI or Volcano for a GPU, and may not get it. It is only warned of. */
char *filter_for_left_pods(const strings *leave, const struct peer_settings *peers);
/* The same for a workload's pod template. */
char *filter_for_workloads(const strings *leave, const struct peer_settings *peers);
/* True for an update that changes the spec of a rewritten pod, or any pod's scheduler. */
char *filter_for_pod_updates(void);

/* Whether `filter`, from filter_for_pods, was made with that name in `leave`. False for NULL. */
bool filter_leaves(const char *filter, const char *name);
