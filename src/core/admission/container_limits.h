/* Finds the GPU limits that a container's author asked for.
 *
 * A pod can reach the webhook several times: the API server runs admission again after any change, and users
 * create copies of rewritten pods. Other plugins and webhooks may fill in defaults before and between those
 * passes. None of that may change what the author asked for. */
#pragma once

#include "core/request/pod_request.h"

/* Takes an earlier rewriting out of the pod. `recalled` gets, by container name, the limits that it recorded
 * and that still stand. */
int undo_rewrite(json_t *pod, const strings *leave, json_t *recalled, strings *warnings, struct error *err);

/* Whether the author gave any container a GPU limit above zero. `recalled` is the object above. */
bool author_wrote_gpu_limits(const json_t *pod, const json_t *recalled);

/* A new object of the container's limits that are gpucarve's to serve, or NULL if it has none. `recalled` is
 * the container's member of the object above, or NULL. Defaults that do not apply are left out, and set to 0
 * in the container. */
json_t *container_gpu_limits(const json_t *pod, json_t *container, const strings *leave,
                             const struct request_annotations *annotations, json_t *recalled);
