/* What driver 615 added to NVML's binary interface, from NVIDIA's API reference. It stands apart from
 * nvml_abi.h because only the nvml.h of CUDA 13.4 or later has it to compare with. */
#pragma once

#include "gpu/nvml_abi.h"

/* In bytes. `cgroup` is the full path of a directory. */
typedef struct {
    const char *cgroup;
    unsigned long long soft, hard;
} nvml_set_limits;

typedef struct {
    const char *cgroup;
    unsigned long long soft, hard, used;
} nvml_get_limits;

#define NVML_FUNCTIONS_615(X)                                                                                \
    X(DeviceSetMemoryLimits_v1, nvml_device, nvml_set_limits *)                                              \
    X(DeviceGetMemoryLimits_v1, nvml_device, nvml_get_limits *)
