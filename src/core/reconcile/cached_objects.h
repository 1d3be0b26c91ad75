/* The API objects that the controller caches, each trimmed to what its loops read.
 *
 * The cached_* functions are the informers' `keep` functions. They return NULL for an object that no loop
 * needs. A loop that needs another field adds it here. */
#pragma once

#include "base/json.h"

/* The annotation by which the controller makes Kubernetes look at a pod again. Its value is the pod's UID. It
 * is not under gpucarve.io/, where admission would refuse it on a copy of the pod. */
#define KEY_WOKEN "controller.gpucarve.io/woken"

enum api_kind {
    KIND_POD,
    KIND_NODE,
    KIND_NAMESPACE,
    KIND_LIMIT_RANGE,
    KIND_CLAIM,
    KIND_TEMPLATE,
    KIND_RESOURCE_SLICE,
    KIND_DEVICE_CLASS,
    KIND_WEBHOOK_CONFIG,
    KIND_SECRET,
    KIND_EVENT, /* written, and never cached */
    KIND_COUNT,
};

/* For each kind, a JSON object by "NAMESPACE/NAME", or by "NAME" if the kind has no namespace. It is NULL for
 * a kind that is not watched or not yet listed. */
struct cached_objects {
    json_t *of[KIND_COUNT];
};

/* A rewritten pod that has not ended:
 *   "uses"             the cache keys of the templates and group claims that it names
 *   "node"             once it is bound
 *   "terms", "created" if it is a member of a group
 *   "unbound"          until it is bound or deleted, as is "uid". It has "request" (the annotation),
 * "references" (our elements of resourceClaims, in the order of "uses"), "lacksClaim" while a claim has yet
 * to be made from a template, "woken", and "gates" while the pod has GROUP_GATE */
json_t *cached_pod(json_t *pod);
/* The same, with the members that placeholder_trim_pod gives. A placeholder itself has "placeholder" (its
 * kind of node), "node", "ended" and "leaving". */
json_t *cached_pod_or_placeholder(json_t *pod);

/* As trim_node and fabric_node_trim, with "serves": the GPU resource names that a device plugin serves there.
 */
json_t *cached_node(json_t *node);
/* The same, with "labels", and "started" once the node daemon has published its offers. */
json_t *cached_node_with_labels(json_t *node);

/* Has "labels". */
json_t *cached_namespace(json_t *namespace);

/* A ResourceClaim of a group, or one that holds our devices. The first has "groupTerms", "marked" (see
 * KEY_UNUSED), "reserved" and "leaving". The second has "allocation", as trim_claim gives it, and the members
 * that fabric_claim_trim gives. */
json_t *cached_claim(json_t *claim);
/* Has "leaving". */
json_t *cached_template(json_t *template);

/* As trim_resource_slice. One of the fabric also has "fabric", with its "digest" and its spec's "pool". */
json_t *cached_resource_slice(json_t *resource_slice);
