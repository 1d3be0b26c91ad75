/* What one pod has of the node's cards, and what it does with that. Whatever cannot be traced to the pod is
 * not held against it. */
#pragma once

#include "core/card/utilization.h"
#include "core/ledger/node_pods.h"

/* A card or slice of which the pod has pieces. It borrows from the grants. */
struct pod_device {
    const char *card;
    struct place place;
    bool mps;
    uint64_t size_mib; /* 0 unless its processes together could pass it */
};

typedef VEC(struct pod_device) pod_devices;

/* `member_mib` is from watched_pod_member_mib. */
pod_devices pod_devices_of(const struct node_pod *pod, uint64_t member_mib, struct grant *const *grants,
                           size_t count);

struct traced_process {
    struct process_utilization use;
    char *pod_uid; /* NULL if it is of no pod that has pieces */
    bool hidden;   /* its cgroup could not be read, so it may be anyone's */
};

/* One card, with all its work since the last reading. */
struct traced_reading {
    struct utilization utilization;
    VEC(struct traced_process) processes;
};

void traced_reading_clear(struct traced_reading *reading);

/* The greater of two is the one that holds for both. */
enum activity {
    ACTIVITY_IDLE,
    ACTIVITY_UNKNOWN,
    ACTIVITY_WORKING,
};

struct device_usage {
    uint64_t used_mib; /* at least */
    unsigned processes;
    enum activity activity;
    const char *doubt; /* why that is unknown */
};

/* `card` and `reading` are NULL if the card is gone or was not measured. */
struct device_usage device_usage_of(const char *pod_uid, const struct pod_device *device,
                                    const struct card *card, const struct traced_reading *reading);
