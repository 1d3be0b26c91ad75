/* A drain, from the side of the one who asks for it. core/card/drain.h has the annotations.
 *
 * `host` is NULL for a node with no ResourceSlices, such as one that serves the device plugin API. Nothing is
 * then known of its cards, so their names are taken on trust. */
#pragma once

#include "core/cluster/snapshot.h"

/* The annotation's value once `cards` are drained too; with none, all are. `value` may be NULL. */
int drain_value_with(const char *value, const struct cluster_node *host, const strings *cards, char **out,
                     struct error *err);
/* And once they are resumed. NULL means that the annotation goes. */
int drain_value_without(const char *value, const struct cluster_node *host, const strings *cards, char **out,
                        struct error *err);

bool drain_value_is_all(const char *value);
/* The words of `after` that `before`, which may be NULL, does not have. */
strings drain_value_added(const char *before, const char *after);

enum drain_stage {
    DRAIN_UNHEARD, /* the node daemon has not answered, or has yet to close the cards */
    DRAIN_WAITING,
    DRAIN_DONE,
    DRAIN_INVALID,   /* the node daemon knows no such card */
    DRAIN_OVERRULED, /* someone has resumed a card, or deleted the node */
};

/* How far the drain that was asked for with `value` has come. `node` is a digest, or NULL. */
enum drain_stage drain_stage(const char *value, const json_t *node, const struct cluster_node *host);
/* Whether the node daemon has acted on a resume, and opened the cards. */
bool resume_is_done(const json_t *node, const struct cluster_node *host);

/* The pods on the cards that `value` names: {"NAMESPACE/NAME": {"namespace", "name", "uid"}}. With no host
 * they are those of `plugin_pods`, an array of digests. */
json_t *drain_occupants(const char *value, const struct cluster_node *host, json_t *plugin_pods);
/* Of a pod that has a GPU among its limits and has not ended. */
json_t *trim_plugin_pod(json_t *pod);

/* Onlookers have the monitor or management device, or admin access. They hold no piece, so no drain waits for
 * them, but they may have NVML open. This gives the node's as "NAMESPACE/NAME", from the digests below. */
strings drain_onlookers(const char *node, json_t *claims);
json_t *trim_onlooker_claim(json_t *claim);
