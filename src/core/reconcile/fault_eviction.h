/* Evicts the pods of cards that are lost or need a reset, so that their controllers start them elsewhere.
 *
 * It acts only on a fault that a node daemon has published. A daemon that is down publishes none. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/reconcile/actions.h"
#include "core/reconcile/timeline.h"

void fault_eviction_decide(const struct cached_objects *objects, const struct snapshot *snapshot,
                           struct timeline *timeline, const json_t *failed_writes, struct actions *out);
