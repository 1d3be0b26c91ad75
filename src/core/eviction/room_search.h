/* Looks for a way to let one waiting pod in: by moves first, and then by preemption. */
#pragma once

#include "core/eviction/waiting_pod.h"

struct room_found {
    struct model_node *node; /* NULL if there is no way */
    json_t *plan;            /* it evicts nobody if the pod fits once the pods that are leaving have left */
};

/* The model must show the cluster as it will be once the pods that are leaving have left. It ends as it was.
 */
struct room_found room_search(const struct eviction_view *view, struct cluster_model *model,
                              struct waiting_pod *pod, int64_t now_ms);
