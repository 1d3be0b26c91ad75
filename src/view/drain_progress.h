/* Computes the drain annotation for `gpucarve drain` and `resume`, and follows the node daemon's progress.
 * core/card/drain.h has the annotations.
 *
 * `node` is NULL for a node with no ResourceSlices, such as one that serves the device plugin API. Nothing is
 * then known of its cards, so their names are not checked. */
#pragma once

#include "core/cluster/snapshot.h"

/* The annotation's value once `cards` are drained too; with none, all are. `value` may be NULL. */
int drain_value_with(const char *value, const struct cluster_node *node, const strings *cards, char **out,
                     struct error *err);
/* And once they are resumed. NULL means that the annotation goes. */
int drain_value_without(const char *value, const struct cluster_node *node, const strings *cards, char **out,
                        struct error *err);

bool drain_value_is_all(const char *value);
/* The words of `after` that `before`, which may be NULL, does not have. */
strings drain_value_added(const char *before, const char *after);

enum drain_stage {
    DRAIN_UNANSWERED, /* the node daemon has not answered, or has yet to close the cards */
    DRAIN_WAITING,
    DRAIN_DONE,
    DRAIN_INVALID,   /* the node daemon knows no such card */
    DRAIN_CANCELLED, /* someone has resumed a card, or deleted the node */
};

/* How far the drain that was asked for with `value` has come. `object` is the trimmed Node, or NULL. */
enum drain_stage drain_stage(const char *value, const json_t *object, const struct cluster_node *node);
/* Whether the node daemon has acted on a resume, and opened the cards. */
bool resume_is_done(const json_t *object, const struct cluster_node *node);

/* The pods on the cards that `value` names: {"NAMESPACE/NAME": {"namespace", "name", "uid"}}. If `node` is
 * NULL they are those of `plugin_pods`, which come from trim_plugin_pod. */
json_t *drain_card_users(const char *value, const struct cluster_node *node, json_t *plugin_pods);
/* Keeps a pod that has a GPU among its limits and has not ended. */
json_t *trim_plugin_pod(json_t *pod);

/* The node's pods that have the monitor or management device, or admin access, as "NAMESPACE/NAME". They hold
 * no piece, so no drain waits for them, but they may have NVML open. `claims` come from trim_admin_claim. */
strings drain_admin_pods(const char *node, json_t *claims);
json_t *trim_admin_claim(json_t *claim);
