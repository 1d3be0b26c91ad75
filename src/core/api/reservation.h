/* How the planner keeps room on a node while it evicts pods. The node daemon closes each card that has a
 * reserved device, so that the scheduler allocates nothing there. docs/evictions.md has the steps. */
#pragma once

#include "base/json.h"
#include "core/api/names.h"

/* The Node's annotation: {"devices": [NAME], "until": SECONDS_SINCE_1970}. The leader renews it. After that
 * time, the node daemon ignores it and lifts the taint. */
#define KEY_RESERVED "gpucarve.io/reserved"
/* Keeps other pods off the node, where closing cards is not enough. */
#define RESERVED_TAINT KEY_RESERVED
/* The attribute `closed` of those cards' offers. */
#define CLOSED_FOR_RESERVATION "reserved while the planner makes room"

/* Starts the key of a Node's annotation that holds a plan (core/eviction/eviction_plan.h). */
#define EVICTION_PLAN_PREFIX "evictions." KEY_PREFIX

/* Whether a device such as "gpu-1-mig-1g10gb-19-0" is an offer of the card, such as "gpu-1". */
bool device_is_of_card(const char *device, const char *card);
/* The value of such an annotation, or NULL if `text` is NULL or no JSON object. */
json_t *annotation_object(const char *text);
/* A copy of a Node's taints without those that have the key. */
json_t *taints_without(json_t *taints, const char *key);
