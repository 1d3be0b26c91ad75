/* Adds up what each namespace with a budget holds, and reports that on its quotas. */
#pragma once

#include "core/budget/charge.h"
#include "core/reconcile/actions.h"

struct team {
    const char *namespace;
    caps caps;
    int64_t *used;                 /* of each cap, by allocated claims and by a device plugin's pods */
    VEC(json_t *) waiting;         /* its unscheduled pods */
    VEC(const char *) unallocated; /* the cache keys of its claims that are not allocated */
};

typedef VEC(struct team) teams;

teams teams_read(const struct cached_objects *objects, const struct snapshot *snapshot);
void teams_clear(teams *list);

/* Whether the pod is in a namespace with a budget, and some claim of it is neither allocated nor approved. */
bool pod_lacks_approval(const struct cached_objects *objects, const json_t *pod);
/* Whether it has no other scheduling gates than the planner's and the budget's. */
bool pod_waits_only_for_gpucarve(const json_t *pod);

/* Keeps each quota's KEY_BUDGET_USE up to date. */
void budget_use_report(const struct cached_objects *objects, const struct snapshot *snapshot,
                       struct actions *out);
