/* The part of NVML's binary interface that gpucarve uses, so that building needs no CUDA. A unit test
 * compares all of it with NVIDIA's nvml.h, where a constant NV_X is NVML_X. */
#pragma once

enum {
    NV_SUCCESS = 0,
    NV_ERROR_INVALID_ARGUMENT = 2,
    NV_ERROR_NOT_SUPPORTED = 3,
    NV_ERROR_NO_PERMISSION = 4,
    NV_ERROR_NOT_FOUND = 6,
    NV_ERROR_INSUFFICIENT_SIZE = 7,
    NV_ERROR_DRIVER_NOT_LOADED = 9,
    NV_ERROR_TIMEOUT = 10,
    NV_ERROR_FUNCTION_NOT_FOUND = 13,
    NV_ERROR_GPU_IS_LOST = 15,
    NV_ERROR_RESET_REQUIRED = 16,
    NV_ERROR_LIB_RM_VERSION_MISMATCH = 18,
    NV_ERROR_IN_USE = 19,
    NV_ERROR_ARGUMENT_VERSION_MISMATCH = 25,
    NV_ERROR_DEPRECATED = 26,
    NV_ERROR_GPU_NOT_FOUND = 28,

    NV_INIT_FLAG_NO_GPUS = 1,
    NV_SYSTEM_DRIVER_VERSION_BUFFER_SIZE = 80,
    NV_DEVICE_UUID_V2_BUFFER_SIZE = 96,
    NV_DEVICE_NAME_V2_BUFFER_SIZE = 96,

    NV_DEVICE_MIG_DISABLE = 0,
    NV_DEVICE_MIG_ENABLE = 1,
    NV_COMPUTEMODE_DEFAULT = 0,
    NV_COMPUTEMODE_EXCLUSIVE_PROCESS = 3,
    NV_GPU_VIRTUALIZATION_MODE_PASSTHROUGH = 1,
    NV_GPU_VIRTUALIZATION_MODE_VGPU = 2,
    NV_GPU_FABRIC_STATE_NOT_STARTED = 1,
    NV_GPU_FABRIC_STATE_IN_PROGRESS = 2,
    NV_GPU_FABRIC_STATE_COMPLETED = 3,
    NV_FI_DEV_GET_GPU_RECOVERY_ACTION = 230,
    NV_GPU_RECOVERY_ACTION_GPU_RESET = 1,
    NV_GPU_RECOVERY_ACTION_NODE_REBOOT = 2,
    NV_GPU_RECOVERY_ACTION_DRAIN_AND_RESET = 4,
    NV_NVLINK_DEVICE_TYPE_GPU = 0,
    NV_NVLINK_DEVICE_TYPE_SWITCH = 2,
    NV_AFFINITY_SCOPE_NODE = 0,
    NV_EVENT_TYPE_XID = 8,

    NV_GPM_SUPPORT_VERSION = 1,
    NV_GPM_METRICS_GET_VERSION = 1,
    NV_GPM_METRIC_GRAPHICS_UTIL = 1,
    NV_GPM_METRIC_DRAM_BW_UTIL = 10,
    NV_GPM_METRIC_MAX = 333,

    NV_GPU_INSTANCE_PROFILE_1_SLICE_REV1 = 7,
    NV_GPU_INSTANCE_PROFILE_2_SLICE_REV1 = 8,
    NV_GPU_INSTANCE_PROFILE_1_SLICE_GFX = 10,
    NV_GPU_INSTANCE_PROFILE_2_SLICE_GFX = 11,
    NV_GPU_INSTANCE_PROFILE_4_SLICE_GFX = 12,
    NV_GPU_INSTANCE_PROFILE_1_SLICE_NO_ME = 13,
    NV_GPU_INSTANCE_PROFILE_2_SLICE_NO_ME = 14,
    NV_GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME = 15,
    NV_GPU_INSTANCE_PROFILE_2_SLICE_ALL_ME = 16,
    NV_GPU_INSTANCE_PROFILE_COUNT = 17,
    NV_COMPUTE_INSTANCE_PROFILE_COUNT = 8,
    NV_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED = 0,
};

/* What the caller puts in a structure's `version`. */
#define NVML_VERSION_OF(type, number) ((unsigned)sizeof(type) | (number) << 24)

typedef struct nvmlDevice_st *nvml_device;
typedef struct nvmlGpuInstance_st *nvml_gpu_instance;
typedef struct nvmlComputeInstance_st *nvml_compute_instance;
typedef struct nvmlEventSet_st *nvml_event_set;
typedef struct nvmlGpmSample_st *nvml_gpm_sample;

typedef struct {
    char legacy_bus_id[16];
    unsigned domain, bus, device;
    unsigned device_id, subsystem_id;
    char bus_id[32];
} nvml_pci_info;

typedef struct {
    unsigned long long total, free, used;
} nvml_memory;

typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} nvml_memory_v2;

typedef struct {
    unsigned version, value;
} nvml_addressing_mode;

typedef struct {
    unsigned char cluster[16];
    unsigned status, clique;
    unsigned char state;
} nvml_fabric_v1;

typedef struct {
    unsigned version;
    unsigned char cluster[16];
    unsigned status, clique;
    unsigned char state;
    unsigned health;
} nvml_fabric_v2;

typedef struct {
    unsigned id, scope;
    long long timestamp, latency;
    unsigned type, status;
    union {
        unsigned narrow;
        unsigned long long wide;
    } value;
} nvml_field;

typedef struct {
    unsigned start, size;
} nvml_placement;

typedef struct {
    unsigned id, peer_to_peer, slices, instances;
    unsigned multiprocessors, copy_engines, decoders, encoders, jpeg_engines, ofa_engines;
    unsigned long long memory_mib;
} nvml_profile;

typedef struct {
    nvml_device device;
    unsigned id, profile_id;
    nvml_placement placement;
} nvml_gpu_instance_info;

typedef struct {
    unsigned id, slices, instances;
    unsigned multiprocessors, copy_engines, decoders, encoders, jpeg_engines, ofa_engines;
} nvml_compute_profile;

typedef struct {
    unsigned multiprocessors, copy_engines, decoders, encoders, jpeg_engines, ofa_engines;
    unsigned gpu_slices, compute_slices;
    unsigned long long memory_mib;
} nvml_attributes;

typedef struct {
    nvml_device device;
    unsigned long long type, data;
    unsigned gpu_instance, compute_instance; /* all ones if the event is not of one */
} nvml_event;

typedef struct {
    unsigned compute, memory;
} nvml_utilization;

typedef struct {
    unsigned pid;
    unsigned long long memory; /* all ones if it is not known */
    unsigned gpu_instance, compute_instance;
} nvml_process;

typedef struct {
    unsigned pid;
    unsigned long long timestamp;
    unsigned compute, memory, encoder, decoder;
} nvml_process_sample;

typedef struct {
    unsigned version, supported;
} nvml_gpm_support;

typedef struct {
    unsigned id, status;
    double value;
    char *names[3];
} nvml_gpm_metric;

typedef struct {
    unsigned version, count;
    nvml_gpm_sample first, second;
    nvml_gpm_metric metrics[NV_GPM_METRIC_MAX];
} nvml_gpm_query;

/* X(symbol less "nvml", parameters...). Each returns a status. NVML's enums are unsigned.
 * nvmlDeviceGetGpuFabricInfoV takes any version of its structure. */
#define NVML_FUNCTIONS(X)                                                                                    \
    X(InitWithFlags, unsigned)                                                                               \
    X(Init_v2, void)                                                                                         \
    X(SystemGetDriverVersion, char *, unsigned)                                                              \
    X(SystemGetCudaDriverVersion, int *)                                                                     \
    X(DeviceGetCount_v2, unsigned *)                                                                         \
    X(DeviceGetHandleByIndex_v2, unsigned, nvml_device *)                                                    \
    X(DeviceGetUUID, nvml_device, char *, unsigned)                                                          \
    X(DeviceGetName, nvml_device, char *, unsigned)                                                          \
    X(DeviceGetMinorNumber, nvml_device, unsigned *)                                                         \
    X(DeviceGetPciInfo_v3, nvml_device, nvml_pci_info *)                                                     \
    X(DeviceGetMemoryInfo_v2, nvml_device, nvml_memory_v2 *)                                                 \
    X(DeviceGetMemoryInfo, nvml_device, nvml_memory *)                                                       \
    X(DeviceGetCudaComputeCapability, nvml_device, int *, int *)                                             \
    X(DeviceGetBrand, nvml_device, unsigned *)                                                               \
    X(DeviceGetArchitecture, nvml_device, unsigned *)                                                        \
    X(DeviceGetVirtualizationMode, nvml_device, unsigned *)                                                  \
    X(DeviceGetAddressingMode, nvml_device, nvml_addressing_mode *)                                          \
    X(DeviceGetGpuFabricInfo, nvml_device, nvml_fabric_v1 *)                                                 \
    X(DeviceGetGpuFabricInfoV, nvml_device, nvml_fabric_v2 *)                                                \
    X(DeviceGetNvLinkState, nvml_device, unsigned, unsigned *)                                               \
    X(DeviceGetNvLinkRemoteDeviceType, nvml_device, unsigned, unsigned *)                                    \
    X(DeviceGetNvLinkRemotePciInfo_v2, nvml_device, unsigned, nvml_pci_info *)                               \
    X(DeviceGetMemoryAffinity, nvml_device, unsigned, unsigned long *, unsigned)                             \
    X(DeviceGetFieldValues, nvml_device, int, nvml_field *)                                                  \
    X(DeviceGetComputeMode, nvml_device, unsigned *)                                                         \
    X(DeviceSetComputeMode, nvml_device, unsigned)                                                           \
    X(DeviceGetMigMode, nvml_device, unsigned *, unsigned *)                                                 \
    X(DeviceSetMigMode, nvml_device, unsigned, unsigned *)                                                   \
    X(DeviceGetGpuInstanceProfileInfo, nvml_device, unsigned, nvml_profile *)                                \
    X(DeviceGetGpuInstancePossiblePlacements, nvml_device, unsigned, nvml_placement *, unsigned *)           \
    X(DeviceGetGpuInstancePossiblePlacements_v2, nvml_device, unsigned, nvml_placement *, unsigned *)        \
    X(DeviceGetGpuInstances, nvml_device, unsigned, nvml_gpu_instance *, unsigned *)                         \
    X(DeviceCreateGpuInstanceWithPlacement, nvml_device, unsigned, const nvml_placement *,                   \
      nvml_gpu_instance *)                                                                                   \
    X(GpuInstanceGetInfo, nvml_gpu_instance, nvml_gpu_instance_info *)                                       \
    X(GpuInstanceDestroy, nvml_gpu_instance)                                                                 \
    X(GpuInstanceGetComputeInstanceProfileInfo, nvml_gpu_instance, unsigned, unsigned,                       \
      nvml_compute_profile *)                                                                                \
    X(GpuInstanceGetComputeInstances, nvml_gpu_instance, unsigned, nvml_compute_instance *, unsigned *)      \
    X(GpuInstanceCreateComputeInstance, nvml_gpu_instance, unsigned, nvml_compute_instance *)                \
    X(ComputeInstanceDestroy, nvml_compute_instance)                                                         \
    X(DeviceGetMaxMigDeviceCount, nvml_device, unsigned *)                                                   \
    X(DeviceGetMigDeviceHandleByIndex, nvml_device, unsigned, nvml_device *)                                 \
    X(DeviceGetGpuInstanceId, nvml_device, unsigned *)                                                       \
    X(DeviceGetComputeInstanceId, nvml_device, unsigned *)                                                   \
    X(DeviceGetAttributes_v2, nvml_device, nvml_attributes *)                                                \
    X(DeviceGetUtilizationRates, nvml_device, nvml_utilization *)                                            \
    X(DeviceGetComputeRunningProcesses_v3, nvml_device, unsigned *, nvml_process *)                          \
    X(DeviceGetMPSComputeRunningProcesses_v3, nvml_device, unsigned *, nvml_process *)                       \
    X(DeviceGetGraphicsRunningProcesses_v3, nvml_device, unsigned *, nvml_process *)                         \
    X(DeviceGetProcessUtilization, nvml_device, nvml_process_sample *, unsigned *, unsigned long long)       \
    X(GpmQueryDeviceSupport, nvml_device, nvml_gpm_support *)                                                \
    X(GpmSampleAlloc, nvml_gpm_sample *)                                                                     \
    X(GpmSampleFree, nvml_gpm_sample)                                                                        \
    X(GpmMigSampleGet, nvml_device, unsigned, nvml_gpm_sample)                                               \
    X(GpmMetricsGet, nvml_gpm_query *)                                                                       \
    X(DeviceGetSupportedEventTypes, nvml_device, unsigned long long *)                                       \
    X(DeviceRegisterEvents, nvml_device, unsigned long long, nvml_event_set)                                 \
    X(EventSetCreate, nvml_event_set *)                                                                      \
    X(EventSetWait, nvml_event_set, nvml_event *, unsigned)                                                  \
    X(EventSetWait_v2, nvml_event_set, nvml_event *, unsigned)
