/* The eviction plans that are under way, and the pods that their rooms are for. */
#pragma once

#include "core/eviction/eviction_plan.h"
#include "core/reconcile/cached_objects.h"

struct running_plans {
    json_t *by_node;       /* each node's plans by ID */
    stored_plans list;     /* the same, the oldest first */
    json_t *beneficiaries; /* as room_beneficiaries gives them */
    json_t *served;        /* the set of their UIDs */
};

/* `unsaved` may be NULL. It has the form of `by_node`, and overrides the Nodes; null there ends a plan. */
struct running_plans running_plans_read(const struct cached_objects *objects, json_t *unsaved);
void running_plans_clear(struct running_plans *plans);

/* NULL if the pod is gone, or is a replacement that has yet to be made. */
json_t *running_plans_beneficiary(const struct running_plans *plans, const struct stored_plan *stored,
                                  const json_t *room);
/* Whether the pod is bound, or some claim of it is allocated. */
bool pod_has_devices(const struct cached_objects *objects, const json_t *pod);
