/* CEL that the API server evaluates to decide whether to call the webhook at all. What it lets by, admission
 * would leave as it is. */
#pragma once

#include "base/text.h"

/* True for a pod that asks for a GPU or tries to. The names in `leave` must be valid resource names. */
char *filter_for_pods(const strings *leave);
/* The same for a workload's pod template. */
char *filter_for_workloads(const strings *leave);
/* True for an update that changes the spec of a rewritten pod. */
char *filter_for_pod_updates(void);

/* Whether a filter for pods was made with that name in `leave`. NULL leaves none. */
bool filter_leaves(const char *filter, const char *name);
