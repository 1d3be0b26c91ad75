/* Compares gpu/nvml_abi.h with NVIDIA's own header, which the build names with -DNVML_HEADER=PATH. */
#include "support/test.h"

#ifndef NVML_HEADER

int main(void)
{
    print_message("skipped: configure with -DNVML_HEADER=/path/to/nvml.h\n");
    return 77;
}

#else

#include "base/file.h"
#include "gpu/nvml_abi.h"
#include "gpu/nvml_abi_615.h"

/* Else old names would be macros for the newest versions. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include NVML_HEADER

/* So that nothing can be added to the header without being added here. */
static size_t count_in_header(const char *part)
{
    CLEANUP(text_clear) struct text header = {0};
    size_t count = 0;
    ERROR(err);

    assert_ok(file_read(SOURCE_DIR "/src/gpu/nvml_abi.h", 1 << 20, &header, &err), &err);
    for (const char *at = header.data; (at = strstr(at, part)); at++)
        count++;
    return count;
}

#define CONSTANT(name) (assert_int_equal(NV_##name, NVML_##name), compared++)

TEST(constants_have_the_same_values)
{
    size_t compared = 1;

    assert_int_equal(NV_EVENT_TYPE_XID, nvmlEventTypeXidCriticalError);
    CONSTANT(SUCCESS);
    CONSTANT(ERROR_INVALID_ARGUMENT);
    CONSTANT(ERROR_NOT_SUPPORTED);
    CONSTANT(ERROR_NO_PERMISSION);
    CONSTANT(ERROR_NOT_FOUND);
    CONSTANT(ERROR_INSUFFICIENT_SIZE);
    CONSTANT(ERROR_DRIVER_NOT_LOADED);
    CONSTANT(ERROR_TIMEOUT);
    CONSTANT(ERROR_FUNCTION_NOT_FOUND);
    CONSTANT(ERROR_GPU_IS_LOST);
    CONSTANT(ERROR_RESET_REQUIRED);
    CONSTANT(ERROR_LIB_RM_VERSION_MISMATCH);
    CONSTANT(ERROR_IN_USE);
    CONSTANT(ERROR_ARGUMENT_VERSION_MISMATCH);
    CONSTANT(ERROR_DEPRECATED);
    CONSTANT(ERROR_GPU_NOT_FOUND);
    CONSTANT(INIT_FLAG_NO_GPUS);
    CONSTANT(SYSTEM_DRIVER_VERSION_BUFFER_SIZE);
    CONSTANT(DEVICE_UUID_V2_BUFFER_SIZE);
    CONSTANT(DEVICE_NAME_V2_BUFFER_SIZE);
    CONSTANT(DEVICE_MIG_DISABLE);
    CONSTANT(DEVICE_MIG_ENABLE);
    CONSTANT(COMPUTEMODE_DEFAULT);
    CONSTANT(COMPUTEMODE_EXCLUSIVE_PROCESS);
    CONSTANT(GPU_VIRTUALIZATION_MODE_PASSTHROUGH);
    CONSTANT(GPU_VIRTUALIZATION_MODE_VGPU);
    CONSTANT(GPU_FABRIC_STATE_NOT_STARTED);
    CONSTANT(GPU_FABRIC_STATE_IN_PROGRESS);
    CONSTANT(GPU_FABRIC_STATE_COMPLETED);
    CONSTANT(FI_DEV_GET_GPU_RECOVERY_ACTION);
    CONSTANT(GPU_RECOVERY_ACTION_GPU_RESET);
    CONSTANT(GPU_RECOVERY_ACTION_NODE_REBOOT);
    CONSTANT(GPU_RECOVERY_ACTION_DRAIN_AND_RESET);
    CONSTANT(NVLINK_DEVICE_TYPE_GPU);
    CONSTANT(NVLINK_DEVICE_TYPE_SWITCH);
    CONSTANT(AFFINITY_SCOPE_NODE);
    CONSTANT(GPM_SUPPORT_VERSION);
    CONSTANT(GPM_METRICS_GET_VERSION);
    CONSTANT(GPM_METRIC_GRAPHICS_UTIL);
    CONSTANT(GPM_METRIC_DRAM_BW_UTIL);
    CONSTANT(GPM_METRIC_MAX);
    CONSTANT(GPU_INSTANCE_PROFILE_1_SLICE_REV1);
    CONSTANT(GPU_INSTANCE_PROFILE_2_SLICE_REV1);
    CONSTANT(GPU_INSTANCE_PROFILE_1_SLICE_GFX);
    CONSTANT(GPU_INSTANCE_PROFILE_2_SLICE_GFX);
    CONSTANT(GPU_INSTANCE_PROFILE_4_SLICE_GFX);
    CONSTANT(GPU_INSTANCE_PROFILE_1_SLICE_NO_ME);
    CONSTANT(GPU_INSTANCE_PROFILE_2_SLICE_NO_ME);
    CONSTANT(GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME);
    CONSTANT(GPU_INSTANCE_PROFILE_2_SLICE_ALL_ME);
    CONSTANT(GPU_INSTANCE_PROFILE_COUNT);
    CONSTANT(COMPUTE_INSTANCE_PROFILE_COUNT);
    CONSTANT(COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED);
    assert_int_equal(compared, count_in_header("    NV_"));

    assert_int_equal(NVML_VERSION_OF(nvml_addressing_mode, 1), nvmlDeviceAddressingMode_v1);
    assert_int_equal(NVML_VERSION_OF(nvml_memory_v2, 2), nvmlMemory_v2);
    assert_int_equal(NVML_VERSION_OF(nvml_fabric_v2, 2), nvmlGpuFabricInfo_v2);
}

#define STRUCTURE(our_type, their_type)                                                                      \
    our_type ours;                                                                                           \
    their_type theirs;                                                                                       \
    assert_int_equal(sizeof(ours), sizeof(theirs));                                                          \
    compared++
#define MEMBER(our, their)                                                                                   \
    assert_int_equal(offsetof(__typeof__(ours), our), offsetof(__typeof__(theirs), their));                  \
    assert_int_equal(sizeof(__typeof__(ours.our)), sizeof(__typeof__(theirs.their)))

TEST(structures_have_the_same_layouts)
{
    size_t compared = 0;

    {
        STRUCTURE(nvml_pci_info, nvmlPciInfo_t);
        MEMBER(legacy_bus_id, busIdLegacy);
        MEMBER(domain, domain);
        MEMBER(bus, bus);
        MEMBER(device, device);
        MEMBER(device_id, pciDeviceId);
        MEMBER(subsystem_id, pciSubSystemId);
        MEMBER(bus_id, busId);
    }
    {
        STRUCTURE(nvml_memory_v2, nvmlMemory_v2_t);
        MEMBER(version, version);
        MEMBER(total, total);
        MEMBER(reserved, reserved);
        MEMBER(free, free);
        MEMBER(used, used);
    }
    {
        STRUCTURE(nvml_memory, nvmlMemory_t);
        MEMBER(total, total);
        MEMBER(free, free);
        MEMBER(used, used);
    }
    {
        STRUCTURE(nvml_addressing_mode, nvmlDeviceAddressingMode_v1_t);
        MEMBER(version, version);
        MEMBER(value, value);
    }
    {
        STRUCTURE(nvml_fabric_v1, nvmlGpuFabricInfo_t);
        MEMBER(cluster, clusterUuid);
        MEMBER(status, status);
        MEMBER(clique, cliqueId);
        MEMBER(state, state);
    }
    {
        STRUCTURE(nvml_fabric_v2, nvmlGpuFabricInfo_v2_t);
        MEMBER(version, version);
        MEMBER(cluster, clusterUuid);
        MEMBER(status, status);
        MEMBER(clique, cliqueId);
        MEMBER(state, state);
        MEMBER(health, healthMask);
    }
    {
        STRUCTURE(nvml_field, nvmlFieldValue_t);
        MEMBER(id, fieldId);
        MEMBER(scope, scopeId);
        MEMBER(timestamp, timestamp);
        MEMBER(latency, latencyUsec);
        MEMBER(type, valueType);
        MEMBER(status, nvmlReturn);
        MEMBER(value.narrow, value.uiVal);
        MEMBER(value.wide, value.ullVal);
    }
    {
        STRUCTURE(nvml_placement, nvmlGpuInstancePlacement_t);
        MEMBER(start, start);
        MEMBER(size, size);
    }
    {
        STRUCTURE(nvml_profile, nvmlGpuInstanceProfileInfo_t);
        MEMBER(id, id);
        MEMBER(peer_to_peer, isP2pSupported);
        MEMBER(slices, sliceCount);
        MEMBER(instances, instanceCount);
        MEMBER(multiprocessors, multiprocessorCount);
        MEMBER(copy_engines, copyEngineCount);
        MEMBER(decoders, decoderCount);
        MEMBER(encoders, encoderCount);
        MEMBER(jpeg_engines, jpegCount);
        MEMBER(ofa_engines, ofaCount);
        MEMBER(memory_mib, memorySizeMB);
    }
    {
        STRUCTURE(nvml_gpu_instance_info, nvmlGpuInstanceInfo_t);
        MEMBER(device, device);
        MEMBER(id, id);
        MEMBER(profile_id, profileId);
        MEMBER(placement, placement);
    }
    {
        STRUCTURE(nvml_compute_profile, nvmlComputeInstanceProfileInfo_t);
        MEMBER(id, id);
        MEMBER(slices, sliceCount);
        MEMBER(instances, instanceCount);
        MEMBER(multiprocessors, multiprocessorCount);
        MEMBER(copy_engines, sharedCopyEngineCount);
        MEMBER(decoders, sharedDecoderCount);
        MEMBER(encoders, sharedEncoderCount);
        MEMBER(jpeg_engines, sharedJpegCount);
        MEMBER(ofa_engines, sharedOfaCount);
    }
    {
        STRUCTURE(nvml_attributes, nvmlDeviceAttributes_t);
        MEMBER(multiprocessors, multiprocessorCount);
        MEMBER(copy_engines, sharedCopyEngineCount);
        MEMBER(decoders, sharedDecoderCount);
        MEMBER(encoders, sharedEncoderCount);
        MEMBER(jpeg_engines, sharedJpegCount);
        MEMBER(ofa_engines, sharedOfaCount);
        MEMBER(gpu_slices, gpuInstanceSliceCount);
        MEMBER(compute_slices, computeInstanceSliceCount);
        MEMBER(memory_mib, memorySizeMB);
    }
    {
        STRUCTURE(nvml_event, nvmlEventData_t);
        MEMBER(device, device);
        MEMBER(type, eventType);
        MEMBER(data, eventData);
        MEMBER(gpu_instance, gpuInstanceId);
        MEMBER(compute_instance, computeInstanceId);
    }
    {
        STRUCTURE(nvml_utilization, nvmlUtilization_t);
        MEMBER(compute, gpu);
        MEMBER(memory, memory);
    }
    {
        STRUCTURE(nvml_process, nvmlProcessInfo_t);
        MEMBER(pid, pid);
        MEMBER(memory, usedGpuMemory);
        MEMBER(gpu_instance, gpuInstanceId);
        MEMBER(compute_instance, computeInstanceId);
    }
    {
        STRUCTURE(nvml_process_sample, nvmlProcessUtilizationSample_t);
        MEMBER(pid, pid);
        MEMBER(timestamp, timeStamp);
        MEMBER(compute, smUtil);
        MEMBER(memory, memUtil);
        MEMBER(encoder, encUtil);
        MEMBER(decoder, decUtil);
    }
    {
        STRUCTURE(nvml_gpm_support, nvmlGpmSupport_t);
        MEMBER(version, version);
        MEMBER(supported, isSupportedDevice);
    }
    {
        STRUCTURE(nvml_gpm_metric, nvmlGpmMetric_t);
        MEMBER(id, metricId);
        MEMBER(status, nvmlReturn);
        MEMBER(value, value);
        MEMBER(names, metricInfo);
    }
    {
        STRUCTURE(nvml_gpm_query, nvmlGpmMetricsGet_t);
        MEMBER(version, version);
        MEMBER(count, numMetrics);
        MEMBER(first, sample1);
        MEMBER(second, sample2);
        MEMBER(metrics, metrics);
    }
    assert_int_equal(compared, count_in_header("typedef struct {"));
}

/* The layouts being equal, our signatures are read with NVIDIA's types in place of ours. */
#define nvml_pci_info nvmlPciInfo_t
#define nvml_memory_v2 nvmlMemory_v2_t
#define nvml_memory nvmlMemory_t
#define nvml_addressing_mode nvmlDeviceAddressingMode_v1_t
#define nvml_fabric_v1 nvmlGpuFabricInfo_t
#define nvml_fabric_v2 nvmlGpuFabricInfoV_t
#define nvml_field nvmlFieldValue_t
#define nvml_placement nvmlGpuInstancePlacement_t
#define nvml_profile nvmlGpuInstanceProfileInfo_t
#define nvml_gpu_instance_info nvmlGpuInstanceInfo_t
#define nvml_compute_profile nvmlComputeInstanceProfileInfo_t
#define nvml_attributes nvmlDeviceAttributes_t
#define nvml_event nvmlEventData_t
#define nvml_utilization nvmlUtilization_t
#define nvml_process nvmlProcessInfo_t
#define nvml_process_sample nvmlProcessUtilizationSample_t
#define nvml_gpm_support nvmlGpmSupport_t
#define nvml_gpm_query nvmlGpmMetricsGet_t

#define SIGNATURE(name, ...)                                                                                 \
    if (!__builtin_types_compatible_p(__typeof__(nvml##name), unsigned(__VA_ARGS__)))                        \
        fail_msg("nvml%s has another signature", #name);

TEST(functions_have_the_same_signatures)
{
    NVML_FUNCTIONS(SIGNATURE)
    assert_true(__builtin_types_compatible_p(__typeof__(nvmlErrorString), const char *(unsigned)));
}

TEST(what_driver_615_added_is_the_same)
{
#ifdef NVML_DEVICE_MEMORY_LIMIT_MAX
    assert_int_equal(sizeof(nvml_set_limits), sizeof(nvmlSetMemoryLimits_v1_t));
    assert_int_equal(offsetof(nvml_set_limits, soft), offsetof(nvmlSetMemoryLimits_v1_t, softLimit));
    assert_int_equal(offsetof(nvml_set_limits, hard), offsetof(nvmlSetMemoryLimits_v1_t, hardLimit));
    assert_int_equal(sizeof(nvml_get_limits), sizeof(nvmlGetMemoryLimits_v1_t));
#define nvml_set_limits nvmlSetMemoryLimits_v1_t
#define nvml_get_limits nvmlGetMemoryLimits_v1_t
    NVML_FUNCTIONS_615(SIGNATURE)
#else
    skip(); /* the header is older than CUDA 13.4 */
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_have_the_same_values),
        cmocka_unit_test(structures_have_the_same_layouts),
        cmocka_unit_test(functions_have_the_same_signatures),
        cmocka_unit_test(what_driver_615_added_is_the_same),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
