#include "gpu/device.h"

#include "base/quantity.h"
#include "gpu/cgroup.h"

/* The root cgroup has no limit of its own, so "not found" is an answer from a driver that has the feature. */
void device_probe_cgroup_limits(struct device *device)
{
    if (device->card.cgroup_limits || device->card.mig == MIG_ON || !nvml.DeviceSetMemoryLimits_v1)
        return;

    CLEANUP_FREE char *mount = cgroup_mount(device->root);

    if (!mount)
        return;

    unsigned status = NVML(DeviceGetMemoryLimits_v1, device->handle, &(nvml_get_limits){.cgroup = mount});

    device->card.cgroup_limits = status == NV_SUCCESS || status == NV_ERROR_NOT_FOUND;
}

int device_limit_cgroup(const struct device *device, const char *cgroup, uint64_t mib, struct error *err)
{
    CLEANUP_FREE char *mount = cgroup_mount(device->root);

    if (!device->handle)
        return error_set(err, "the card cannot be read");
    if (!mount)
        return error_set(err, "the node has no cgroup v2");

    CLEANUP_FREE char *path = xasprintf("%s%s", mount, cgroup);
    int dmem = cgroup_enable_dmem(mount, cgroup, err);

    if (dmem < 0)
        return -1;
    /* MPS may end a process that is past its soft limit, for the sake of one that is within its own. Equal
     * limits leave no process past it. But under dmem a soft limit stays reserved in the ancestors when the
     * runtime removes the cgroup, and no hook runs before that. So there it is 0, which leaves none within
     * it. */
    nvml_set_limits limits = {.cgroup = path, .soft = dmem ? 0 : mib * MIB, .hard = mib * MIB};

    return NVML_NEED(err, DeviceSetMemoryLimits_v1, device->handle, &limits);
}
