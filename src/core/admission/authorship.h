/* Which parts of a new pod its author wrote, and which an admission plugin or a webhook added.
 *
 * The API server fills in metadata.managedFields from the request before admission begins, and does not add
 * what admission changes. */
#pragma once

#include "base/json.h"

/* Both are true for a pod that has no managedFields, such as a workload's template. */
bool author_wrote_container(const json_t *pod, const json_t *container);
bool author_wrote_limit(const json_t *pod, const json_t *container, const char *name);

/* False for a pod that has no managedFields. */
bool author_wrote_annotation(const json_t *pod, const char *key);
/* For an annotation that the webhook replaces. */
void author_forget_annotation(json_t *pod, const char *key);
