/* Known keys in the wrong place. Ignoring one would hand out a whole card, or none, without a word. */
#pragma once

#include "base/json.h"

/* Refuses sizes among a pod's annotations or labels, and wishes among its labels. Warns of the annotations of
 * other tools. */
int lint_metadata(const json_t *pod, strings *warnings, struct error *err);

/* Refuses wishes among a container's resources, and GPU requests that differ from their limits. */
int lint_resources(const json_t *container, const strings *leave, strings *warnings, struct error *err);

/* Refuses sizes and wishes that annotate a workload and not its pod template. */
int lint_workload(const json_t *workload, const json_t *template, struct error *err);
