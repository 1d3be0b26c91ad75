/* Explains why no node could serve a pod, even if the whole cluster were idle. */
#pragma once

#include "core/cluster/request_text.h"
#include "core/cluster/snapshot.h"

/* A reason such as "the largest piece in this cluster is 80Gi", or NULL if some node could serve the pod. It
 * is also NULL if the answer is not certain: the cluster has no card yet, a node is still publishing its
 * offers, or the search gave up. */
char *unschedulable_reason(const struct snapshot *snapshot, const struct fit_pod *pod);

/* Wrappers for the webhook's warning. New code uses struct fit_pod, which also knows of flat claims. */
struct ask {
    struct fit_pod pod;
};

static inline struct ask ask_of(const struct pod_request *pod_request)
{
    return (struct ask){fit_pod_make(pod_request, false)};
}

static inline void ask_clear(struct ask *ask)
{
    fit_pod_clear(&ask->pod);
}

static inline char *format_ask(const struct ask *ask)
{
    return format_requests(&ask->pod);
}

static inline char *why_unschedulable(const struct snapshot *snapshot, const struct ask *ask)
{
    return unschedulable_reason(snapshot, &ask->pod);
}
