/* The leader's work for an autoscaler that starts no node for a pod with claims: it keeps a placeholder
 * (core/cluster/placeholder_pod.h) for each node that the waiting pods need. */
#pragma once

#include "core/cluster/placeholder_count.h"
#include "kube/client.h"

struct placeholder_options {
    node_kinds kinds;  /* none, if there are to be no placeholders */
    int64_t settle_ms; /* how long a node that has started must have taken no pod */
};

struct placeholders;

/* They are made in `namespace`. `owners` are their ownerReferences, or NULL, and must outlive it. */
struct placeholders *placeholders_new(struct event_base *loop, struct kube *kube, const char *namespace,
                                      const struct placeholder_options *options, json_t *owners);
/* For when the `kube` is about to be freed. Takes NULL. */
void placeholders_free(struct placeholders *self);
