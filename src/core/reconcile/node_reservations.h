/* Writes the eviction plans to their Nodes, with the reservations and taints that follow from them. */
#pragma once

#include "core/reconcile/actions.h"
#include "core/reconcile/running_plans.h"
#include "core/reconcile/timeline.h"

/* A reservation lasts for twice `timeout_ms`, and is renewed halfway. */
void node_reservations_write(const struct cached_objects *objects, const struct running_plans *plans,
                             int64_t now_s, int64_t timeout_ms, struct timeline *timeline,
                             struct actions *out);
