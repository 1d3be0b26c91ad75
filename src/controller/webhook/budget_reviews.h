/* The webhook's part in budgets (core/budget/charge.h). It is registered only for namespaces that have one.
 */
#pragma once

#include "controller/runtime/cluster_cache.h"
#include "core/admission/review.h"

/* Each gives the answer. */
/* Gates a new pod whose claims the planner does not make, so that it waits without starting a node. */
json_t *budget_review_pod(const struct review *review);
/* Refuses an allocation that goes beyond its claim's approval. */
json_t *budget_review_allocation(struct cluster_cache *cache, const struct review *review);

/* A new array of the names of those namespaces, in order. */
json_t *budget_namespaces(const struct cached_objects *objects);
