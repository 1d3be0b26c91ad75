/* The API objects that the controller caches, each trimmed to what its loops read.
 *
 * The cached_* functions are the informers' `keep` functions. They return NULL for an object that no loop
 * needs. A loop that needs another field adds it here. */
#pragma once

#include "core/eviction/view.h"

/* The annotation by which the controller makes Kubernetes look at a pod again. Its value is the pod's UID. It
 * is not under gpucarve.io/, where admission would refuse it on a copy of the pod. */
#define KEY_WOKEN "controller.gpucarve.io/woken"

enum api_kind {
    KIND_POD,
    KIND_NODE,
    KIND_NAMESPACE,
    KIND_LIMIT_RANGE,
    KIND_DISRUPTION_BUDGET,
    KIND_QUOTA,
    KIND_CLAIM,
    KIND_TEMPLATE,
    KIND_RESOURCE_SLICE,
    KIND_DEVICE_CLASS,
    KIND_WEBHOOK_CONFIG,
    KIND_SECRET,
    KIND_EVENT, /* written, and never cached */
    KIND_COUNT,
};

/* For each kind, a JSON object by "NAMESPACE/NAME", or by "NAME" if the kind has no namespace. It is NULL for
 * a kind that is not watched or not yet listed. */
struct cached_objects {
    json_t *of[KIND_COUNT];
};

/* The trimmed objects of a list, by cache key. */
json_t *objects_by_key(json_t *objects);
/* It is not indexed yet. */
struct eviction_view cached_objects_view(const struct cached_objects *objects, struct eviction_policy policy,
                                         int64_t now_s, bool flat);

/* A pod with gpucarve's label that has not ended:
 *   "uses"              the cache keys of the templates and group claims that it names
 *   "node"              once it is bound
 *   "terms", "created"  if it is a member of a group
 *   "unbound", "uid"    until it is bound or deleted
 * "unbound" has "request" (the annotation), "references" (our elements of resourceClaims, in the order of
 * "uses"), "lacksClaim" while a claim has yet to be made from a template, "woken", and "gates" while the pod
 * has GROUP_GATE. */
json_t *cached_managed_pod(json_t *pod);
/* Any pod that has a node or claims, as planner_trim_pod and eviction_trim_pod give it. One with gpucarve's
 * label also has the members above, those of placeholder_trim_pod, and "ownClaims": the cache keys of the
 * claims that the planner makes for it, by its names for them.
 *
 * Until it is bound, it has the members of planner_trim_unbound_pod. While it is the planner's to place, it
 * also has "planning". That has "nominated", the "firstNode" that was planned, and the flags "gated",
 * "otherGates", "damaged", "unschedulable", "preempting" and "neverPreempts".
 *
 * Any pod may have "lacksHostRoom", from eviction_trim_pod_lacking_host_room, and is kept even if that is
 * all.
 *
 * One with BUDGET_GATE has the flag "budgetGate". A placeholder has only "placeholder" (its kind of node),
 * "node", "ended" and "leaving". */
json_t *cached_pod(json_t *pod);

/* As planner_trim_node and fabric_node_trim, with "serves": the GPU resource names that a device plugin
 * serves there, and "started" once the node daemon has published its offers. It has its "evictionPlans", and
 * the value of KEY_RESERVED as "reserved". RESERVED_TAINT is not among its "taints": the flag "reservedTaint"
 * stands for it. */
json_t *cached_node(json_t *node);

/* Has "labels", and the value of KEY_MOVABLE as "movable". */
json_t *cached_namespace(json_t *namespace);

/* A ResourceClaim that holds our devices has them in "held", as trim_claim lists them, and the members of
 * fabric_claim_trim. A group's has "groupTerms", "marked" (see KEY_UNUSED), "reserved" and "leaving". One
 * that the planner made has its "plan" until it is allocated. Those, and any that is not allocated, have the
 * members of eviction_trim_claim, the parsed KEY_APPROVAL as "approval", and their "nameInPod" if gpucarve
 * wrote them. */
json_t *cached_claim(json_t *claim);
/* Has "leaving". */
json_t *cached_template(json_t *template);

/* As trim_resource_slice, with the names of its "exact" shares. One of the fabric also has "fabric", with its
 * "digest" and its spec's "pool". */
json_t *cached_resource_slice(json_t *resource_slice);
