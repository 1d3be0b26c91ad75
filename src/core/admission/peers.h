/* The tools whose manifests gpucarve serves, their keys, and the rule for when a pod stays theirs.
 *
 * KAI and Volcano serve only the pods that name their scheduler. So their spellings are left alone in any pod
 * that names a scheduler, until the admin says that this scheduler is gone. */
#pragma once

#include "base/json.h"
#include "core/api/names.h"

#define DEFAULT_SCHEDULER "default-scheduler"

#define HAMI_PRIORITY RESOURCE_PREFIX "priority"
#define HAMI_USE_UUID RESOURCE_PREFIX "use-gpuuuid"
#define HAMI_NOUSE_UUID RESOURCE_PREFIX "nouse-gpuuuid"
#define HAMI_MODE RESOURCE_PREFIX "vgpu-mode"
#define HAMI_NUMA_BIND RESOURCE_PREFIX "numa-bind"
#define HAMI_NODE_POLICY "hami.io/node-scheduler-policy"

#define KAI_FRACTION "gpu-fraction"
#define KAI_MEMORY "gpu-memory"
#define KAI_DEVICES "gpu-fraction-num-devices"
#define KAI_CONTAINER "gpu-fraction-container-name"
#define KAI_MPS "mps"
/* Keys such as nvidia.com/container.NAME.gpu-memory.request start with the one and contain the other. */
#define KAI_CONTAINER_PREFIX RESOURCE_PREFIX "container."
#define KAI_CONTAINER_MEMORY ".gpu-memory."

#define VOLCANO_MODE "volcano.sh/vgpu-mode"
#define VOLCANO_FACTOR_MAX 65536

enum peer {
    PEER_HAMI,
    PEER_KAI,
    PEER_VOLCANO,
    PEER_COUNT,
};

enum volcano_limit {
    VOLCANO_NUMBER,
    VOLCANO_MEMORY,
    VOLCANO_PERCENTAGE,
    VOLCANO_CORES,
    VOLCANO_LIMIT_COUNT,
};

/* A zeroed one has the defaults. */
struct peer_settings {
    strings replaced_schedulers;                    /* those that are gone */
    uint64_t volcano_memory_factor;                 /* MiB in a unit of VOLCANO_MEMORY; 0 means 1 */
    const char *volcano_names[VOLCANO_LIMIT_COUNT]; /* where the site has renamed a limit */
};

/* By enum peer: the words that stand for all of a tool's keys in `leave`. */
extern const char *const peer_words[];

const char *volcano_name(const struct peer_settings *settings, enum volcano_limit limit);
/* Its limits and annotations, less the limits that are gpucarve's spellings too. */
strings peer_keys(enum peer peer, const struct peer_settings *settings);
/* Adds those: nvidia.com/gpu, and HAMi's sizes. */
void add_hami_limits(strings *names);
/* Adds a key to `leave`, or all the keys of a tool. Returns false if `name` is neither, nor a resource name
 * under nvidia.com/. */
bool leave_add(strings *leave, const char *name, const struct peer_settings *settings);

/* Whether the pod has the limit in some container, whatever its amount. */
bool pod_has_limit(const json_t *pod, const char *name);
/* Whether the pod has one of the tool's keys that `leave` lists. All its keys are then left in that pod. */
bool peer_is_left(enum peer peer, const json_t *pod, const strings *leave,
                  const struct peer_settings *settings);

/* NULL for the default one. */
const char *pod_other_scheduler(const json_t *pod);
/* Gives the pod to the default scheduler, if its own is one of those that are gone. */
void pod_replace_scheduler(json_t *pod, const struct peer_settings *settings, strings *warnings);
