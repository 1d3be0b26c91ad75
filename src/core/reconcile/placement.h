/* Decides which pods the planner places now, and what becomes of plans that have failed. docs/planner.md has
 * the steps.
 *
 * Only the scheduler allocates devices, so a wrong or stale plan costs packing and never gives a piece
 * twice. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/dra/claim.h"
#include "core/reconcile/actions.h"
#include "core/reconcile/timeline.h"
#include "core/request/annotations.h"

struct placement_inputs {
    const struct cached_objects *objects; /* pods, nodes, claims, ResourceSlices, quotas and DeviceClasses */
    const struct snapshot *(*snapshot)(void *context); /* called only if there is something to plan */
    void *snapshot_context;
    enum placement_mode mode;
    struct claim_options claims;
    bool may_plan;               /* this replica leads, and its caches are not stale */
    const json_t *failed_writes; /* a set of api_write_key */
    struct timeline *timeline;
};

/* What one run leaves for the next. A zeroed one is empty, and losing it loses nothing that pods depend
 * on. */
struct placement_memory {
    json_t *decisions;  /* by UID, until the caches show them */
    json_t *found_room; /* the UIDs of the waiting pods for which the last review found room */
    json_t *sent_approvals;
    int64_t next_review_ms;
    size_t quota_turn; /* where among the pods that a quota holds up the next review starts */
};

void placement_decide(const struct placement_inputs *inputs, struct placement_memory *memory,
                      struct actions *out);
void placement_memory_clear(struct placement_memory *memory);
