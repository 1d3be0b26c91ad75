/* Decides which placeholder pods (core/cluster/placeholder_pod.h) should exist: one for each new node that
 * the waiting GPU pods need. They make an autoscaler add nodes although it ignores pods with claims. */
#pragma once

#include "core/cluster/placeholder_count.h"
#include "core/reconcile/actions.h"
#include "core/reconcile/timeline.h"

struct placeholder_options {
    node_kinds kinds;  /* empty if there are to be no placeholders */
    int64_t settle_ms; /* a new node counts as filled once its GPU pods have not changed for this long */
};

struct placeholder_inputs {
    const struct placeholder_options *options;
    const struct cached_objects *objects; /* pods and nodes */
    const char *namespace;                /* of the placeholders */
    json_t *owners;                       /* their ownerReferences, or NULL */
    struct timeline *timeline;
};

void placeholders_decide(const struct placeholder_inputs *inputs, struct actions *out);
