/* What the commands that read a cluster have in common: kubectl's options, a connection, and the lists from
 * which they build a snapshot. */
#pragma once

#include "cli/command.h"
#include "core/cluster/snapshot.h"
#include "kube/list_many.h"

struct cluster_options {
    const char *kubeconfig, *context;
};

/* Rows for a command's table of options. */
/* clang-format off */
#define CLUSTER_OPTIONS(options)                                                                             \
    {"kubeconfig", "FILE", "In place of $KUBECONFIG or ~/.kube/config", .text = &(options).kubeconfig},      \
    {"context", "NAME", "In place of the kubeconfig's current one", .text = &(options).context}
#define OUTPUT_OPTION(variable)                                                                              \
    {"output", "FORMAT", "text or json", .text = &(variable), .letter = 'o',                                 \
     .choices = (const char *const[]){"text", "json", NULL}}
/* clang-format on */

struct cluster_client {
    struct event_base *loop;
    struct kube *kube;
};

/* The caller closes `out`, also on failure. */
int cluster_client_open(const struct cluster_options *options, struct cluster_client *out, struct error *err);
void cluster_client_close(struct cluster_client *client);

/* In the order of the members of struct snapshot_objects. */
enum object_kind {
    OBJECTS_RESOURCE_SLICES,
    OBJECTS_CLAIMS,
    OBJECTS_NODES,
    OBJECTS_WAITING_PODS,
    OBJECTS_COUNT,
};

struct object_lists {
    struct kube_listing of[OBJECTS_COUNT];
    strings paths;
};

/* For one node, or with NULL for all. A caller that needs less may set a path to NULL. */
struct object_lists object_lists_make(const char *node);
void object_lists_clear(struct object_lists *lists);
/* Fails if that list did, with a hint where there is one. */
int object_lists_check(const struct object_lists *lists, enum object_kind kind, struct error *err);
/* Moves the items that have been fetched into a snapshot. */
struct snapshot object_lists_to_snapshot(struct object_lists *lists);

/* Runs the loop, which must have no other work, until the lists have come. */
void object_lists_fetch(struct object_lists *lists, const struct cluster_client *client);

/* $NODE_NAME, else the host's name as the kubelet spells it. */
char *own_node_name(void);
/* Fails with a clear message if the cluster has no such node. */
int cluster_client_get_node(const struct cluster_client *client, const char *name, json_t **out,
                            struct error *err);
