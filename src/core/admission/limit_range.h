/* LimitRanges on GPU resources.
 *
 * Kubernetes checks a LimitRange after the webhook has taken the GPU limits out of the pod. So the webhook
 * checks the maximum itself, and leaves a 0 in place of each limit, which satisfies Kubernetes and keeps it
 * from filling in a default. */
#pragma once

#include "core/request/pod_request.h"

/* {"metadata": {"name", "namespace"}, "limits": [...]}, or NULL for a LimitRange that names no GPU resource.
 * It suits an informer's `keep`. Below, `ranges` is an array of these for the pod's namespace, or NULL. */
json_t *trim_limit_range(json_t *limit_range);

/* The name of a LimitRange that a 0 for this resource cannot satisfy, since it sets a minimum or a ratio; or
 * NULL. */
const char *limit_range_forbidding_zero(json_t *ranges, const char *resource);

/* Checks a pod that has been rewritten, and adds the zeros. An error is a refusal. */
int limit_ranges_apply(json_t *ranges, const struct pod_request *request, json_t *pod, struct error *err);
