/* The writes that carry out a decision for a pod: its claims, its nomination, and last its gate. Each follows
 * from what the caches show, so a new leader goes on where the old one stopped. */
#pragma once

#include "core/reconcile/pending_pod.h"
#include "core/reconcile/timeline.h"

struct placement_writes {
    const struct cached_objects *objects;
    const json_t *failed; /* a set of api_write_key */
    bool may_plan;        /* else it only creates what is missing, and lifts gates */
    struct timeline *timeline;
    struct actions *out;
    bool placed_pod_is_gated; /* an earlier pod of this run has a place, and is not let go yet */
    json_t *published;        /* the set of exact shares, once it has been needed */
};

void placement_writes_clear(struct placement_writes *writes);
/* Call it for the pods in their order. It adds the pod's next writes, and drops its decision once the caches
 * show it. */
void placement_write(struct placement_writes *writes, struct pending_pod *pod);
/* Compares two arrays of excluded models, of which either may be NULL. */
bool plans_exclude_alike(const json_t *a, const json_t *b);
/* Whether the API server has refused one of the pod's claims, as a quota does. */
bool claims_were_refused(const struct placement_writes *writes, const struct pending_pod *pod);
