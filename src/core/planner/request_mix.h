/* The mix of GPU requests in the cluster, which the planner takes as a forecast of those to come. It is
 * learned from the pods that run or wait now, and from nothing else. */
#pragma once

#include "core/fit/pod.h"
#include "core/planner/objects.h"

/* Only the kinds that ask for the most cards in all are weighed, each as a bit. */
#define MIX_KINDS_MAX 32

/* Pods whose hardest request is the same. */
struct request_kind {
    struct pod_request pod_request; /* of the first such pod */
    struct fit_pod gpus;
    unsigned cards; /* how many different cards one pod needs */

    unsigned pods;
    struct host_amounts host_total; /* of those pods */

    /* As of the last request_mix_weigh. */
    double weight;
    struct host_amounts host; /* their mean */
};

/* A zeroed one is empty. */
struct request_mix {
    VEC(struct request_kind *) kinds;
    json_t *kind_by_text; /* positions in `kinds`, by a pod's annotation and by a request's key */
    unsigned pods, pods_when_weighed;

    VEC(struct request_kind *) weighed; /* their weights add up to 1 */
};

void request_mix_clear(struct request_mix *mix);
/* Counts a trimmed pod, if it was rewritten. */
void request_mix_add(struct request_mix *mix, const json_t *pod);
/* Brings `weighed` up to date once the pods have grown by a twentieth. Returns whether it did. */
bool request_mix_weigh(struct request_mix *mix);
