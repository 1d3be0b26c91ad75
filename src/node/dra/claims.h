/* Finds the node's DRA objects in the API: the ResourceClaims of its pods, and its ResourceSlices. */
#pragma once

#include "base/json.h"

char *claim_path(const char *namespace, const char *name);
/* Adds the path of each claim that a Pod uses, unless `paths` has it. */
void claim_paths_of_pod(const json_t *pod, strings *paths);
/* Whether a ResourceClaim holds a device of this driver, and is reserved for a pod. */
bool claim_is_in_use(const json_t *claim);

/* The path that lists this driver's ResourceSlices of a node. */
char *node_resource_slices_path(const char *node);
