/* Memory limits by cgroup. An older library lacks these functions; here they say that they are not found. */
#include "driver/cgroup.h"
#include "driver/own_version.h"
#include "nvml/call.h"

/* From NVIDIA's API reference. The tests use NVIDIA's header in its place if that is of CUDA 13.4 or later.
 */
#ifndef NVML_DEVICE_MEMORY_LIMIT_MAX
typedef struct {
    const char *nameSpace;
    unsigned long long softLimit, hardLimit;
} nvmlSetMemoryLimits_v1_t;

typedef struct {
    const char *nameSpace;
    unsigned long long softLimit, hardLimit, currentUsed;
} nvmlGetMemoryLimits_v1_t;

EXPORT nvmlReturn_t nvmlDeviceSetMemoryLimits_v1(nvmlDevice_t device, nvmlSetMemoryLimits_v1_t *limits);
EXPORT nvmlReturn_t nvmlDeviceGetMemoryLimits_v1(nvmlDevice_t device, nvmlGetMemoryLimits_v1_t *limits);
#endif

EXPORT nvmlReturn_t nvmlDeviceSetMemoryLimits_v1(nvmlDevice_t device, nvmlSetMemoryLimits_v1_t *limits)
{
    if (own_branch() < CGROUP_LIMITS_BRANCH)
        return NVML_ERROR_FUNCTION_NOT_FOUND;
    CALL(device, ON_DEVICE | CHANGES, limits && limits->nameSpace);
    return cgroup_set_limit(&call.state, call.target.slot, limits->nameSpace, limits->softLimit,
                            limits->hardLimit);
}

EXPORT nvmlReturn_t nvmlDeviceGetMemoryLimits_v1(nvmlDevice_t device, nvmlGetMemoryLimits_v1_t *limits)
{
    struct cgroup_limit limit;

    if (own_branch() < CGROUP_LIMITS_BRANCH)
        return NVML_ERROR_FUNCTION_NOT_FOUND;
    CALL(device, ON_DEVICE, limits && limits->nameSpace);
    nvmlReturn_t status = cgroup_get_limit(&call.state, call.target.slot, limits->nameSpace, &limit);
    if (status == NVML_SUCCESS)
        *limits = (nvmlGetMemoryLimits_v1_t){limits->nameSpace, limit.soft, limit.hard,
                                             cgroup_used(&call.state, call.target.slot, &limit)};
    return status;
}
