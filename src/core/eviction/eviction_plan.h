/* A plan to make room. It is stored in an annotation of the node whose pods it evicts, where no tenant can
 * edit it and a new leader finds it. It is the JSON object
 *
 *   "since"    when it was made, in milliseconds since 1970
 *   "moves"    true if the pods are moved, and false if they are preempted
 *   "evict"    the pods, each with its cache key in "pod" and its "uid"
 *   "rooms"    what is kept for the waiting pod, and for each moved pod's replacement
 *
 * A room has a "node" and "devices", and "taint" if other pods must be kept off that node. It names its "pod"
 * and "uid" once those are known. A replacement's room also has the UID that it "replaces", and that pod's
 * "controller" and the ID of its "needs", by which the replacement is recognised.
 *
 * A device has a "name", the pod's name for the "claim" that gets it, the position of that claim's "request",
 * and for a hand-written claim perhaps the position of a "subrequest". */
#pragma once

#include "base/json.h"

/* The most pods that one plan evicts. */
#define PLAN_EVICTIONS_MAX 256

/* Of a Node: its well-formed plans by ID, or NULL if it has no annotation for any. Others are null. */
json_t *eviction_plans_of_node(const json_t *node);
/* The key of the annotation. */
char *eviction_plan_key(const char *id);

/* Takes over both arrays. */
json_t *eviction_plan_make(int64_t now_ms, bool moves, json_t *evict, json_t *rooms);
/* An element of "evict", for a trimmed pod. */
json_t *pod_reference(const json_t *pod);
/* The cached pod that such an element or a room names, or NULL if it is gone or has ended. */
json_t *pod_referred_to(const json_t *pods, const json_t *reference);

struct stored_plan {
    const char *node, *id;
    json_t *plan;
};

typedef VEC(struct stored_plan) stored_plans;

/* `by_node` has the results of eviction_plans_of_node by the nodes' names. The oldest plan comes first. The
 * caller frees the array. */
stored_plans stored_plans_list(json_t *by_node);

/* The pod that each room is for, by room_key. A replacement that its room does not name yet is the first
 * unscheduled pod of the same controller and needs, once the moved pod is leaving. */
json_t *room_beneficiaries(const stored_plans *plans, json_t *pods);
char *room_key(const struct stored_plan *stored, const json_t *room);
/* The pod that a replacement's room was planned for, or NULL if it is gone. */
json_t *room_moved_pod(const json_t *plan, const json_t *room, const json_t *pods);
