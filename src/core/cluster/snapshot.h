/* The fleet: every card in the cluster and who holds what of it, as the API server has it. It is made from
 * digests in time and memory that grow in step with them. */
#pragma once

#include "core/cluster/published_offers.h"

/* An allocated claim. */
struct holder {
    const char *namespace, *claim;
    json_t *pods, *uids; /* the names and UIDs of those that it is reserved for */
};

struct holding {
    const struct listed *offer;
    const struct holder *holder;
};

struct cluster_card {
    const char *name, *uuid, *product, *architecture, *driver_version; /* none is NULL */
    unsigned index;
    const struct shape *shape;
    VEC(struct holding) holdings;
};

/* A node; or, for cards that several nodes can reach, their pool. */
struct cluster_node {
    const char *name;
    const json_t *node;             /* its digest, or NULL */
    bool complete;                  /* none of its ResourceSlices is missing, so the scheduler looks at it */
    bool foreign;                   /* another driver publishes devices here under our name */
    VEC(struct cluster_card) cards; /* by index */
};

/* Arrays of digests. Any may be NULL. */
struct snapshot_objects {
    json_t *resource_slices, *claims, *nodes, *waiting_pods;
};

struct snapshot {
    VEC(struct cluster_node) hosts; /* by name */
    VEC(struct holder) holders;
    VEC(struct shape *) shapes;
    struct snapshot_objects objects; /* which the rest points into */
    json_t *pools;                   /* likewise */
};

/* Takes over the census. */
struct snapshot snapshot_make(struct snapshot_objects objects);
void snapshot_clear(struct snapshot *snapshot);

/* NULL if there is none. */
struct cluster_node *snapshot_node(const struct snapshot *snapshot, const char *name);
size_t snapshot_card_count(const struct snapshot *snapshot);

/* A page of this list holds few, as each ResourceSlice can take a megabyte of memory. */
#define RESOURCE_SLICES_PATH                                                                                 \
    "/apis/resource.k8s.io/v1/resourceslices?limit=8&fieldSelector=spec.driver=gpu.nvidia.com"
