/* Builds and sends Kubernetes Events. */
#pragma once

#include "kube/client.h"

struct event_subject {
    const char *kind; /* "Node" or "Pod" */
    const char *namespace, *name, *uid;
};

/* The Event, with a generated name. `node` is where it is reported from, or NULL. */
json_t *kube_event_object(const char *node, const struct event_subject *subject, bool warning,
                          const char *reason, const char *message);
/* Sends that in the background. */
void kube_event(struct kube *kube, const char *node, const struct event_subject *subject, bool warning,
                const char *reason, const char *message);
