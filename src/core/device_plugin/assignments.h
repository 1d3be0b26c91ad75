/* Works out which grants of the device plugin API are still needed. That API does not say which pod gets a
 * device, or when the pod ends.
 *
 * The kubelet lists the devices of most containers. It leaves out plain init containers, and for a moment
 * those that it has yet to admit. The API server's list of the node's pods shows that those exist. */
#pragma once

#include "core/ledger/ledger.h"

/* A container's devices of one resource name, as the kubelet lists them. */
struct assignment {
    char *namespace, *pod, *container, *resource;
    strings ids;
};

typedef VEC(struct assignment) assignments;

void assignments_add(assignments *list, const char *namespace, const char *pod, const char *container,
                     const char *resource, const char *id);
void assignments_clear(assignments *list);

/* In each of these, `pods` is an array of the node's Pods. */

/* NULL if the API server does not have it, as after a forced deletion or for a static pod. */
json_t *assignment_pod(const struct assignment *assignment, json_t *pods);

/* The resource names of which some container holds devices, or is about to, that the kubelet does not
 * list. */
strings resources_unaccounted(const assignments *list, json_t *pods);
/* For a grant that the kubelet does not list. `resource` is that of its offers, or NULL. */
bool grant_may_be_needed(const struct grant *grant, const char *resource, const strings *unaccounted,
                         json_t *pods);
