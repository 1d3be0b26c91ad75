/* The webhook's matchConditions: CEL that the API server evaluates to decide whether to call the webhook
 * at all. They skip only objects that admission would not change. */
#pragma once

#include "base/text.h"

/* True for a pod that asks for a GPU or tries to. The names in `leave` must be valid resource names. */
char *filter_for_pods(const strings *leave);
/* The same for a workload's pod template. */
char *filter_for_workloads(const strings *leave);
/* True for an update that changes the spec of a rewritten pod. */
char *filter_for_pod_updates(void);

/* Whether `filter`, from filter_for_pods, was made with that name in `leave`. False for NULL. */
bool filter_leaves(const char *filter, const char *name);
