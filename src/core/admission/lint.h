/* Finds gpucarve's keys in the wrong place. Ignoring one would silently give the pod a whole card, or
 * none. */
#pragma once

#include "base/json.h"

/* Refuses a size among a pod's annotations or labels, and a request annotation among its labels. */
int lint_metadata(const json_t *pod, struct error *err);

/* Refuses a request annotation among a container's resources, and GPU requests that differ from their
 * limits. */
int lint_resources(const json_t *container, const strings *leave, strings *warnings, struct error *err);

/* Refuses sizes and request annotations that are on a workload and not on its pod template. */
int lint_workload(const json_t *workload, const json_t *template, struct error *err);
