/* Tells from a cluster's objects which tools serve its GPUs, and how they are set up. */
#pragma once

#include "core/admission/peers.h"
#include "core/replay/workloads.h"

enum gpu_tool {
    TOOL_HAMI,
    TOOL_KAI,
    TOOL_VOLCANO,
    TOOL_NOS,
    TOOL_DRA_DRIVER,
    TOOL_GPU_OPERATOR,
    TOOL_DEVICE_PLUGIN,
    TOOL_GPUCARVE,
    TOOL_COUNT,
};

struct tool_name {
    const char *id, *title;
};

extern const struct tool_name tool_names[TOOL_COUNT];

struct gpu_tools {
    char *evidence[TOOL_COUNT];     /* the first sign of each; NULL if there is none */
    const char *driver_root;        /* NULL for the usual one */
    bool mig_disabled_label;        /* the GPU Operator's, which would override the policy */
    unsigned sharing_nodes;         /* on which the device plugin shares cards under their usual name */
    unsigned mig_nodes;             /* on which it serves slices under that name */
    strings taints;                 /* the keys of those on nodes with cards */
    strings schedulers;             /* those that must give way to the default one */
    uint64_t volcano_memory_factor; /* 0 if nothing shows it */
};

struct gpu_tools gpu_tools_find(json_t *objects, const workloads *list, const struct peer_settings *settings);
void gpu_tools_clear(struct gpu_tools *tools);

/* The ConfigMap in which Volcano's device plugin has its gpuMemoryFactor. */
#define VOLCANO_CONFIG_MAP "volcano-vgpu-device-config"
