/* Trims pods, claims and disruption budgets to what decisions about evictions read. */
#pragma once

#include "base/json.h"

/* The annotation of a pod that has replaced a moved one. Its value is the pod's UID. */
#define KEY_MOVED "controller.gpucarve.io/moved"
/* The scheduler's reason for the condition DisruptionTarget. */
#define REASON_PREEMPTED "PreemptionByScheduler"
/* Kubernetes allocates no claim without it. */
#define CLAIM_FINALIZER "resource.kubernetes.io/delete-protection"

/* The members to add to planner_trim_pod: "uid", "createdAt" in seconds, the block "traits", the flags
 * "preempted", "moved" and "writtenClaims", and "leavingBy", when its grace period ends, once it is being
 * deleted. A pod of a StatefulSet or a group has the flags "unready" and "pending".
 *
 * Until a pod with claims is bound, it also has "unscheduled". That has the cache
 * keys of its "claims" by its names for them, or null for one that has no name yet; "nominated"; its
 * scheduling "gates"; the flags "refused" and "neverPreempts"; and "lackDevices", the nodes that were refused
 * only for its claims.
 */
json_t *eviction_trim_pod(json_t *pod);

/* For a pod that the scheduler has refused some node for want of CPU, memory or another resource: the members
 * of planner_trim_pod and planner_trim_unbound_pod. Else NULL. */
json_t *eviction_trim_pod_lacking_host_room(json_t *pod);
/* The UID of the StatefulSet of a pod with claims, or NULL. */
const char *stateful_set_of(const json_t *trimmed_pod);

/* The value of the block "traits". It has "priority" and the flag "otherScheduler". A pod with claims has
 * more:
 *
 *   "controller", "controllerKind"  the UID and kind of its owner
 *   "movable"                       the value of KEY_MOVABLE
 *   "forbiddenBy"                   another tool's annotation that forbids a move
 *   "forbiddenFor"                  the seconds for which that holds, unless it is for ever
 *   "localStorage"                  the flag that a move would lose its files
 *   "unjudged"                      its "volumes" or "host ports", which may tie it to some nodes
 *   "hostPorts"                     their numbers
 *   "rules"                         as planner_trim_unbound_pod gives them */
json_t *pod_traits(const json_t *trimmed_pod);

/* Of an allocated claim: the "uids" of its pods, and the flags "pinned" if it stays allocated when those have
 * ended, and "shared" if new pods could join it. Of another: the block "wanted", which is its spec.devices,
 * its label KEY_SHARE_ORDER as "order", and the flag "protected" if it has CLAIM_FINALIZER. */
json_t *eviction_trim_claim(json_t *claim);

/* Has "selector", "allowed": how many more of its ready pods may be evicted, and the flag "freesUnready" if
 * all others may. */
json_t *trim_disruption_budget(json_t *budget);
