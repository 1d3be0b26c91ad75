/* Shares out what is left of each budget among the pods that wait: by priority, and then by age. It writes
 * and withdraws their claims' approvals (core/budget/charge.h), and lifts the budget's gate. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/reconcile/actions.h"
#include "core/reconcile/timeline.h"

struct approval_inputs {
    const struct cached_objects *objects;
    const struct snapshot *snapshot;
    const json_t *with_room; /* the set of the UIDs that eviction plans keep a room for. Those come first */
    const json_t *failed_writes;
    bool flat;
    struct timeline *timeline;
};

/* Gives a verdict for each waiting pod in a namespace with a budget, by UID. It is {"over": true}, or has the
 * "approvals" that its claims are to have, its "excludedModels", and "approved" once they have them.
 *
 * `sent` is an object that keeps, from one run to the next, the approvals that the caches do not show yet. */
json_t *budget_approvals_decide(const struct approval_inputs *inputs, json_t *sent, struct actions *out);

/* For the pods whose budget is gone. */
void budget_gates_lift(const struct cached_objects *objects, struct actions *out);
