/* Puts a plan into words, for the pod's event and for `gpucarve why`. */
#pragma once

#include "core/planner/planner.h"

/* Such as "Chose gpu-2 of node-1, which leaves the most usable room of the 5 nodes that have room". */
char *plan_reason(const struct plan *plan, const struct planned_pod *pod);
