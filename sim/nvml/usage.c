/* Memory, utilisation and processes, all read from the leases. */
#include "driver/access.h"
#include "driver/lease.h"
#include "nvml/call.h"

#include <sys/time.h>

static bool hidden_by_mig(const struct call *call)
{
    return call->card->mig && call->target.gi == NONE && !access_monitor();
}

/* The first version of the call counts the driver's reserve as used. */
static nvmlReturn_t read_memory(const struct call *call, nvmlMemory_t *memory)
{
    if (call->model->shares_memory)
        return NVML_ERROR_NOT_SUPPORTED;
    if (hidden_by_mig(call))
        return NVML_ERROR_NO_PERMISSION;
    memory->total = target_memory_mib(&call->state, call->target) * MIB;
    memory->used =
        lease_memory(&call->state, call->target) + target_reserved_mib(&call->state, call->target) * MIB;
    memory->free = memory->total - memory->used;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    CALL(device, ON_DEVICE, memory);
    return read_memory(&call, memory);
}

EXPORT nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    nvmlMemory_t plain;

    CALL(device, ON_DEVICE, memory);
    if (memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlReturn_t status = read_memory(&call, &plain);
    uint64_t reserved = target_reserved_mib(&call.state, call.target) * MIB;
    if (status == NVML_SUCCESS)
        *memory = (nvmlMemory_v2_t){nvmlMemory_v2, plain.total, reserved, plain.free, plain.used - reserved};
    return status;
}

EXPORT nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
    CALL(device, ON_DEVICE, utilization);
    if (call.card->mig)
        return NVML_ERROR_NOT_SUPPORTED;
    *utilization = (nvmlUtilization_t){.gpu = lease_busy(&call.state, call.target) ? 100 : 0};
    return NVML_SUCCESS;
}

/* Contexts get equal turns. The work of MPS clients is put down to their server. */
EXPORT nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device,
                                                    nvmlProcessUtilizationSample_t *samples, unsigned *count,
                                                    unsigned long long since)
{
    struct leases leases;
    struct timeval now;
    unsigned clients = 0, busy = 0;

    CALL(device, ON_DEVICE, count);
    if (call.card->mig)
        return NVML_ERROR_NOT_SUPPORTED;
    lease_list(&call.state, call.target, &leases);
    for (unsigned i = 0; i < leases.count; i++)
        clients += leases.items[i].kind == LEASE_MPS_CLIENT && !leases.items[i].idle;
    for (unsigned i = 0; i < leases.count; i++)
        if ((leases.items[i].kind == LEASE_CUDA && !leases.items[i].idle) ||
            (leases.items[i].kind == LEASE_MPS_SERVER && clients > 0))
            leases.items[busy++] = leases.items[i];

    gettimeofday(&now, NULL);
    unsigned long long stamp = (unsigned long long)now.tv_sec * 1000000 + (unsigned long long)now.tv_usec;
    unsigned room = samples ? *count : 0;
    *count = 0;
    for (unsigned i = 0; i < busy && stamp > since; i++) {
        unsigned pid = process_visible_pid(leases.items[i].holder);
        if (pid && (*count)++ < room)
            *samples++ =
                (nvmlProcessUtilizationSample_t){.pid = pid, .timeStamp = stamp, .smUtil = 100 / busy};
    }
    if (*count == 0)
        return NVML_ERROR_NOT_FOUND;
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

/* `kinds` has a bit for each kind of lease to list. Processes outside the caller's PID namespace are left
 * out. */
static nvmlReturn_t list_processes(const struct call *call, unsigned kinds, unsigned *count,
                                   nvmlProcessInfo_t *infos)
{
    unsigned room = infos ? *count : 0;
    struct leases leases;

    if (hidden_by_mig(call))
        return NVML_ERROR_NO_PERMISSION;
    lease_list(&call->state, call->target, &leases);
    *count = 0;
    for (const struct lease *lease = leases.items; lease < leases.items + leases.count; lease++) {
        unsigned pid = kinds >> lease->kind & 1 ? process_visible_pid(lease->holder) : 0;
        if (pid && (*count)++ < room)
            *infos++ = (nvmlProcessInfo_t){pid, lease->amount, (unsigned)lease->target.gi,
                                           (unsigned)lease->target.ci};
    }
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                            nvmlProcessInfo_t *infos)
{
    CALL(device, ON_DEVICE, count);
    return list_processes(&call, 1 << LEASE_CUDA | 1 << LEASE_MPS_SERVER, count, infos);
}

EXPORT nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                               nvmlProcessInfo_t *infos)
{
    CALL(device, ON_DEVICE, count);
    return list_processes(&call, 1 << LEASE_MPS_CLIENT, count, infos);
}

EXPORT nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                             nvmlProcessInfo_t *infos)
{
    CALL(device, ON_DEVICE, count);
    return list_processes(&call, 0, count, infos);
}
