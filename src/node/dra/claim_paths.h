/* The API paths of ResourceClaims. */
#pragma once

#include "base/json.h"

char *claim_path(const char *namespace, const char *name);
/* Adds the path of each claim that a Pod uses, unless `paths` has it. */
void claim_paths_of_pod(const json_t *pod, strings *paths);
