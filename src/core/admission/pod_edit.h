/* The changes that admission makes to a pod. Each takes a pod or container of any shape. */
#pragma once

#include "core/request/pod_request.h"

/* Starts the names of gpucarve's claims within a pod, and those of the templates and claims themselves. */
#define CLAIM_PREFIX "gpucarve-"

/* A new array of the pod's own containers: the ordinary ones, then the init containers. */
json_t *pod_containers(const json_t *pod);
/* NULL if it has none of that name. */
json_t *pod_container_named(const json_t *pod, const char *name);

bool container_is_sidecar(const json_t *init_container);

/* Sets a limit and the request of that name, or with NULL removes both. Takes over `amount`. */
void container_set_limit(json_t *container, const char *name, json_t *amount);
/* Takes the limits out that are not zero, and the requests that repeat them. */
void container_drop_limits(json_t *container, json_t *limits);

/* Sets a variable of its environment, in place of any of that name. */
void container_set_variable(json_t *container, const char *name, const char *value);

/* Gives the container the entry's claim. A group's member with a size also gets the variables that limit
 * it. */
void container_attach(json_t *container, const struct container_entry *entry);
/* Undoes that. Returns false if the container does not name the claim. */
bool container_detach(json_t *container, const struct container_entry *entry);

/* Adds an element to resourceClaims, in place of any of that name. Takes it over. */
void pod_add_claim(json_t *pod, json_t *reference);
void pod_drop_claim(json_t *pod, const char *name);

/* Sets one of the "labels" or "annotations", or with NULL for `value` removes it. */
void pod_set_metadata(json_t *pod, const char *map, const char *key, const char *value);

/* Lets the pod onto nodes with a NoSchedule taint of that key, as the ExtendedResourceToleration plugin
 * does. */
void pod_tolerate(json_t *pod, const char *key);

/* Turns spec.nodeName into an affinity for that node. Only the scheduler allocates claims, and it never sees
 * a pod that names its node. Returns false if the pod names none. */
bool pod_route_through_scheduler(json_t *pod);
/* Whether the pod has such an affinity. */
bool pod_is_pinned_to(const json_t *pod, const char *node);

/* The list of preferred node affinity terms by which the planner names a node. */
json_t *affinity_for_planned_node(const char *node);
/* The node in such a list, or NULL if the pod has any other. */
const char *pod_planned_node(const json_t *pod);
