/* A snapshot of the cluster: every card, and which claims hold which of its offers, as the API server has it.
 * It is built from trimmed objects (trimmed_objects.h), in time and memory that grow linearly with them. */
#pragma once

#include "core/cluster/published_offers.h"
#include "core/fit/node.h"

/* One pool of devices. That is a node, or an attachable card that several nodes can reach. */
struct cluster_node {
    const char *name;
    const json_t *object; /* the trimmed Node, or NULL */
    bool complete;        /* none of its ResourceSlices is missing, so the scheduler considers it */
    bool attachable;      /* the pool belongs to no one node */
    bool foreign;         /* another driver publishes devices here under our name */
    struct fit_node gpus;
};

/* Arrays of trimmed objects. Any may be NULL. */
struct snapshot_objects {
    json_t *resource_slices, *claims, *nodes, *waiting_pods;
};

struct snapshot {
    VEC(struct cluster_node) nodes; /* by name */
    VEC(struct fit_holder) holders;
    VEC(struct published_offers *) offer_sets; /* equal cards of different nodes share one */
    exact_offers exact_offers;                 /* those that claims hold */
    struct snapshot_objects objects;           /* which the rest points into */
    json_t *pools;                             /* likewise */
};

/* Takes over the objects. */
struct snapshot snapshot_make(struct snapshot_objects objects);
void snapshot_clear(struct snapshot *snapshot);

/* NULL if there is none. */
struct cluster_node *snapshot_node(const struct snapshot *snapshot, const char *name);
size_t snapshot_card_count(const struct snapshot *snapshot);

/* The pages are small, because each ResourceSlice can take a megabyte of memory. */
#define RESOURCE_SLICES_PATH                                                                                 \
    "/apis/resource.k8s.io/v1/resourceslices?limit=8&fieldSelector=spec.driver=gpu.nvidia.com"
