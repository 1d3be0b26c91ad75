/* Plans the moves that leave whole nodes and cards with no GPU pod, for `gpucarve defrag`. */
#pragma once

#include "core/eviction/view.h"

struct defrag {
    json_t *steps; /* each has a "plan" for a "node", and the "card" that it frees unless that is the whole
                      node */
    unsigned cards, nodes; /* how many more are idle afterwards */
};

/* The model must show the cluster as it will be once the pods that are leaving have left. It is of no use
 * afterwards. */
struct defrag defrag_plan(struct eviction_view *view, struct cluster_model *model, int64_t now_ms);
