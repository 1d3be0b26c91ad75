/* Pods for tests of admission, written as for `quoted`. */
#pragma once

#include "base/json.h"

#define CONTAINER(name, limits) "{'name': '" name "', 'resources': {'limits': {" limits "}}}"
#define MEMORY(amount) "'nvidia.com/gpu_memory': '" amount "'"
#define GPUS(count) "'nvidia.com/gpu': '" count "'"

json_t *pod_of(const char *annotations, const char *containers, const char *init_containers);
json_t *first_container(const json_t *pod);

/* Gives the pod the managedFields that the API server makes of a request, for its annotations, containers and
 * limits. Returns the pod. */
json_t *as_submitted(json_t *pod);
