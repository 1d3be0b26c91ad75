/* Finds the ResourceClaims of the node's pods. */
#pragma once

#include "base/json.h"

char *claim_path(const char *namespace, const char *name);
/* Adds the path of each claim that a Pod uses, unless `paths` has it. */
void claim_paths_of_pod(const json_t *pod, strings *paths);
/* Whether a ResourceClaim holds a device of this driver, and is reserved for a pod. */
bool claim_is_in_use(const json_t *claim);
