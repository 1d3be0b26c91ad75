/* Trims API objects to the few fields that the snapshot and the views need. Each trim_ function can be an
 * informer's `keep`, and gives NULL for an object that is of no interest. The text in a trimmed object is
 * printable, and the object never changes. */
#pragma once

#include "base/json.h"

/* {"metadata": {"name"}, "pool", "generation", "count", "foreign", "attachable", "cards": {NAME: CARD}},
 * where a CARD has "uuid", "index", "product", "driver", "architecture", "numa" and "nvlink", and the blocks
 * "offers" and "counters". Exact shares are left out, since a claim's allocation says all about one. */
json_t *trim_resource_slice(json_t *resource_slice);

/* {"metadata": {"name", "namespace"}, "pods": [NAME], "uids": [UID], "devices": [[POOL, DEVICE]]}, of an
 * allocated claim. */
json_t *trim_claim(json_t *claim);

/* {"metadata": {"name"}, "ready", "cordoned", "drain", "drainState", "runtime", "ours", "pluginCards",
 * "migConfig"}. */
json_t *trim_node(json_t *node);

/* {"metadata": {"name", "namespace"}, "record"}, of a pod that waits for a node. */
json_t *trim_waiting_pod(json_t *pod);

/* A block is [ID, VALUE]. Equal blocks share their memory, so a thousand equal cards or pods cost little more
 * than one. It takes over `value`. */
json_t *block_of(json_t *value);
/* Frees the blocks that nothing refers to any longer, which otherwise happens only now and then. */
void blocks_drop_unused(void);
/* A JSON string of printable text; NULL stays NULL. */
json_t *json_printable(const char *text);
/* A new {"name", "namespace"}. */
json_t *trim_metadata(const json_t *object);
/* The pod's or node's condition of that type, or NULL. */
json_t *object_condition(const json_t *object, const char *type);
const char *object_annotation(const json_t *object, const char *key);
/* A GPU resource name in some container's limits, or NULL. A rewritten pod has none. */
const char *pod_gpu_limit(const json_t *pod);
/* An informer's objects as a new array, in the order in which the API server lists them. */
json_t *objects_in_order(json_t *by_key);
