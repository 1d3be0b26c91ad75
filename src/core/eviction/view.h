/* What decisions about evictions are made from: the trimmed objects, indexed by node, and the plans that are
 * under way. */
#pragma once

#include "core/eviction/disruption_budgets.h"
#include "core/eviction/eviction_plan.h"
#include "core/eviction/objects.h"
#include "core/eviction/policy.h"
#include "core/planner/cluster_model.h"

struct eviction_view {
    /* The caller sets these. The objects are by cache key, as core/reconcile/cached_objects.h trims them. */
    json_t *pods, *claims, *nodes, *namespaces, *quotas;
    struct eviction_policy policy;
    int64_t now_s; /* since 1970 */
    bool flat;     /* as in struct claim_options */

    /* eviction_view_index sets these. */
    disruption_budgets budgets;
    json_t *pods_by_uid;
    json_t *pods_by_node, *claims_by_node; /* arrays */
    json_t *pods_by_stateful_set;          /* arrays, by its UID */
    json_t *lacking_host_room;             /* an array of the pods that have "lacksHostRoom" */
    json_t *doomed;                        /* the set of UIDs that plans are to evict */
};

void eviction_view_index(struct eviction_view *view, json_t *budget_objects, const stored_plans *plans);
void eviction_view_clear(struct eviction_view *view);
/* Adds the pods that a plan evicts to `doomed`. */
void eviction_view_add_plan(struct eviction_view *view, const json_t *plan);

int64_t pod_priority(const json_t *pod);
/* For qsort: the highest priority first, and then the oldest. */
int waiting_order(const json_t *a, const json_t *b);
/* Whether it is being deleted, and has outlasted its grace period by more than the policy's timeout. */
bool pod_is_overdue(const struct eviction_view *view, const json_t *pod);
/* Whether it is being deleted and is not overdue, or is doomed. */
bool pod_will_leave(const struct eviction_view *view, const json_t *pod);
/* Whether Kubernetes will free a claim once those pods have left. */
bool claim_will_be_freed(const struct eviction_view *view, const json_t *claim);

/* Takes those pods and claims off a node of a model that has them. */
void release_leaving(const struct eviction_view *view, struct model_node *node);
/* Counts the evictions that the budgets do not show yet. */
void spend_budgets_of_doomed(const struct eviction_view *view);
