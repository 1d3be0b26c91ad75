/* Counts the new nodes that the waiting pods need. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/request/pod_request.h"

/* A kind of node that the autoscaler can add. */
struct node_kind {
    char *name;
    unsigned most;            /* placeholders at once */
    json_t *pod;              /* the admin's template */
    struct snapshot snapshot; /* one idle node */
    json_t *node;             /* its "labels" and "taints" */
    json_t *allocatable;      /* quantities by name. What is not named is not counted */
};

typedef VEC(struct node_kind) node_kinds;

void node_kinds_clear(node_kinds *kinds);

/* The part of a rewritten pod that is needed here. It has "waiting" if the scheduler has found no node. */
json_t *placeholder_trim_pod(json_t *pod);

struct shortage {
    unsigned nodes;
    strings pods; /* the UIDs of those that would go there */
};

/* Packs `waiting`, an array of such pods, onto new nodes, the largest first and each on the first kind that
 * can serve it. `out` has a zeroed element for each kind. */
void placeholder_count(const node_kinds *kinds, json_t *waiting, struct shortage *out);
