/* The planner's model of the cluster: each node's free cards, CPU and memory, and the pods that it has seen.
 * It points into the snapshot and the trimmed objects (objects.h) that it is built from. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/planner/usable_room.h"

struct model_node {
    const char *name;
    const json_t *object;
    bool tainted; /* or cordoned */
    struct fit_node gpus;
    bool mixed_models;

    struct host_amounts host, host_free;
    unsigned pods, pods_max;
    json_t *other_used; /* of resources other than CPU and memory, or NULL */
    bool in_use;        /* it has a held card, or a pod that is not a DaemonSet's */

    /* Valid after cluster_model_measure. */
    struct card_room *rooms;
    double free_cards, usable;
    bool measured;
};

/* Which of the other pods' rules count a pod. */
enum resident_state {
    POD_STAYS,
    POD_LEAVES, /* The scheduler counts a pod that is ending for affinity, but not for topology spread. */
    POD_IS_GONE,
};

struct resident {
    const json_t *pod;
    const struct model_node *node;
    enum resident_state state;
};

struct cluster_model {
    VEC(struct model_node) nodes; /* by name */
    VEC(struct resident) residents;
    bool has_exclusions; /* some resident has a required anti-affinity */
    exact_offers exact_offers;
    VEC(struct offers *) reopened; /* shallow copies, which cluster_model_reopen has made */
    bool has_attachable_cards;
    struct forecast forecast;

    /* What the pods on nodes with cards ask for. */
    struct host_amounts of_gpu_pods;
    struct host_amounts of_unplanned_pods; /* that have no GPU, and that the scheduler placed by itself */

    /* Valid after cluster_model_measure. */
    double held_cards, free_cards_in_use; /* the second is on nodes that are in use */
    double held_when_forecast;
};

/* It copies any holds of the snapshot. `nodes` are trimmed Nodes by name. */
struct cluster_model cluster_model_make(const struct snapshot *snapshot, json_t *nodes);
/* A model that has only one node. `object` is its trimmed Node. */
struct cluster_model cluster_model_of_node(const struct snapshot *snapshot, const char *name,
                                           const json_t *object);
void cluster_model_clear(struct cluster_model *model);
/* NULL if there is none, or if `name` is NULL. */
struct model_node *cluster_model_node(const struct cluster_model *model, const char *name);

/* Each takes NULL for the node, and then does nothing. */
void cluster_model_hold(struct cluster_model *model, struct model_node *node, const char *device);
void cluster_model_add_pod(struct cluster_model *model, struct model_node *node, const json_t *pod);
/* Undoes the last cluster_model_add_pod of that pod, except that the node stays in use. */
void cluster_model_remove_pod(struct cluster_model *model, struct model_node *node, const json_t *pod);
/* For the first cluster_model_add_pod of that pod. It does not change what the node has free. */
void cluster_model_mark_pod(struct cluster_model *model, const json_t *pod, enum resident_state state);
/* Treats the offers that are closed for that reason as open. Call it before anything is held. */
void cluster_model_reopen(struct cluster_model *model, const char *reason);

/* Adds `times` the pod's CPU, memory and other resources to those that are used. It may be negative. */
void model_node_count_pod(struct model_node *node, const json_t *pod, int times);
void model_node_release(struct model_node *node, const char *device);

/* Whether the pod's CPU, memory and other resources fit. `host` is its pod_host_amounts. */
bool model_node_has_host_room(const struct model_node *node, const struct host_amounts *host, json_t *other);
/* Brings the forecast and the measures up to date. */
void cluster_model_measure(struct cluster_model *model);
