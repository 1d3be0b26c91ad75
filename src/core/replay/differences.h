/* Says how workloads and quotas would behave differently under gpucarve. Workloads go through the webhook's
 * own admission, so the answer cannot drift from what it does. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/replay/gpu_tools.h"

struct migration {
    json_t *objects;
    const struct gpu_tools *tools;
    const struct peer_settings *settings;
    const struct snapshot *snapshot; /* the cards as gpucarve would offer them; it may have none */
    const char *policy;              /* the path of the policy, or NULL */
};

/* An array of {"kind", "namespace", "name", "asks", "verdict", "differences": [{"effect", "message"}]}, for
 * each workload that uses a GPU or would change. The verdict is its gravest effect, or "same". */
json_t *workload_differences(const struct migration *migration, const workloads *list);
/* The same, without "asks", for each ResourceQuota on GPUs and each queue of a scheduler that goes. */
json_t *quota_differences(const struct migration *migration);

/* The effects, the gravest first. NULL ends it. */
extern const char *const effect_words[];
