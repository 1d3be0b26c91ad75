/* Evicts the pods of a claim that can never be prepared on this node, because its offer is gone. A pod stays
 * bound to its node and its claim, so only a replacement can get another offer. */
#pragma once

#include "node/state/env.h"

struct evictions *evictions_new(const struct node_env *env);
/* Takes NULL. */
void evictions_free(struct evictions *evictions);

/* Raises an event of each pod that has reserved `claim`, and evicts those that a controller will replace. */
void evict_pods_of_claim(struct evictions *evictions, json_t *claim, const char *why);
