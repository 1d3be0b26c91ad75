/* What a card is, where it sits, and its modes. */
#include "driver/access.h"
#include "driver/card.h"
#include "driver/mig.h"
#include "nvml/call.h"
#include "nvml/session.h"

#include <string.h>

EXPORT nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length)
{
    CALL(device, ON_DEVICE, name);
    if (call.target.gi == NONE)
        return copy_text(name, length, call.model->name);
    return copy_text(name, length, FORMAT("%s MIG %s", call.model->name, MIG_NAME(&call.state, call.target)));
}

EXPORT nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length)
{
    CALL(device, ON_DEVICE, uuid);
    return copy_text(uuid, length, UUID_TEXT(&call.state, call.target));
}

EXPORT nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index)
{
    CALL(device, ON_CARD, index);
    *index = (unsigned)session_index(call.target.slot);
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor)
{
    CALL(device, ON_CARD, minor);
    *minor = call.card->minor;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetBrand(nvmlDevice_t device, nvmlBrandType_t *brand)
{
    CALL(device, ON_CARD, brand);
    *brand = call.model->brand;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t device, nvmlDeviceArchitecture_t *architecture)
{
    CALL(device, ON_CARD, architecture);
    *architecture = call.model->architecture;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor)
{
    CALL(device, ON_CARD, major && minor);
    *major = call.model->major;
    *minor = call.model->minor;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetVirtualizationMode(nvmlDevice_t device, nvmlGpuVirtualizationMode_t *mode)
{
    CALL(device, ON_CARD, mode);
    *mode = call.state.virtualization;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetAddressingMode(nvmlDevice_t device, nvmlDeviceAddressingMode_t *mode)
{
    CALL(device, ON_CARD, mode);
    if (state_branch(&call.state) < 580)
        return NVML_ERROR_FUNCTION_NOT_FOUND;
    if (mode->version != nvmlDeviceAddressingMode_v1)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    mode->value =
        call.model->shares_memory ? NVML_DEVICE_ADDRESSING_MODE_ATS : NVML_DEVICE_ADDRESSING_MODE_NONE;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
    CALL(device, ON_CARD, pci);
    struct pci_address address = card_address(&call.state, call.target.slot);
    *pci = (nvmlPciInfo_t){.domain = address.domain,
                           .bus = address.bus,
                           .pciDeviceId = call.model->pci_device << 16 | 0x10de,
                           .pciSubSystemId = 0x10de};
    copy_text(pci->busIdLegacy, sizeof pci->busIdLegacy, BUS_ID(address) + 4);
    return copy_text(pci->busId, sizeof pci->busId, BUS_ID(address));
}

EXPORT nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t other,
                                                        nvmlGpuTopologyLevel_t *level)
{
    struct target peer;

    CALL(device, ON_CARD, level && handle_target(other, ON_CARD, &peer));
    if (session_lost(&call.state, peer.slot))
        return NVML_ERROR_GPU_IS_LOST;
    struct pci_address a = card_address(&call.state, call.target.slot),
                       b = card_address(&call.state, peer.slot);
    if (a.domain == b.domain && a.root_bus == b.root_bus)
        *level = a.bus == b.bus ? NVML_TOPOLOGY_INTERNAL : NVML_TOPOLOGY_SINGLE;
    else
        *level = a.numa_node == b.numa_node ? NVML_TOPOLOGY_NODE : NVML_TOPOLOGY_SYSTEM;
    return NVML_SUCCESS;
}

/* A board with NVSwitches and no NVLink to other nodes has finished its probe, with a cluster UUID of zero.
 */
static nvmlGpuFabricInfo_t fabric_info(const struct card *card)
{
    static const nvmlGpuFabricInfo_t infos[] = {
        [REGISTRATION_COMPLETE] = {.state = NVML_GPU_FABRIC_STATE_COMPLETED},
        [REGISTRATION_NOT_STARTED] = {.state = NVML_GPU_FABRIC_STATE_NOT_STARTED},
        [REGISTRATION_IN_PROGRESS] = {.state = NVML_GPU_FABRIC_STATE_IN_PROGRESS},
        [REGISTRATION_FAILED] = {.state = NVML_GPU_FABRIC_STATE_COMPLETED, .status = NVML_ERROR_UNKNOWN},
    };

    return infos[card->registration];
}

EXPORT nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info)
{
    CALL(device, ON_CARD, info);
    if (!call.model->nvswitch)
        return NVML_ERROR_NOT_SUPPORTED;
    *info = fabric_info(call.card);
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info)
{
    CALL(device, ON_CARD, info);
    if (info->version != nvmlGpuFabricInfo_v2 && info->version != nvmlGpuFabricInfo_v3)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (!call.model->nvswitch)
        return NVML_ERROR_NOT_SUPPORTED;
    nvmlGpuFabricInfo_t first = fabric_info(call.card);
    nvmlGpuFabricInfoV_t newest = {.version = info->version, .status = first.status, .state = first.state};
    /* The low bytes of a version are the size of the caller's structure. */
    memcpy(info, &newest, info->version & 0xffffff);
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t *mode)
{
    CALL(device, ON_CARD, mode);
    *mode = call.card->compute_mode;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceSetComputeMode(nvmlDevice_t device, nvmlComputeMode_t mode)
{
    CALL(device, ON_CARD | CHANGES, true);
    return card_set_compute_mode(&call.state, call.target.slot, mode);
}

EXPORT nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t *mode)
{
    CALL(device, ON_CARD, mode);
    *mode = call.card->persistence;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceSetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t mode)
{
    CALL(device, ON_CARD | CHANGES, mode <= NVML_FEATURE_ENABLED);
    if (!access_admin())
        return NVML_ERROR_NO_PERMISSION;
    call.card->persistence = mode;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending)
{
    CALL(device, ON_CARD, current && pending);
    if (!call.model->profiles)
        return NVML_ERROR_NOT_SUPPORTED;
    *current = call.card->mig;
    *pending = call.card->mig_pending;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceSetMigMode(nvmlDevice_t device, unsigned mode, nvmlReturn_t *activation)
{
    if (activation)
        *activation = NVML_ERROR_UNKNOWN;
    CALL(device, ON_CARD | CHANGES, activation && mode <= 1);
    return card_set_mig_mode(&call.state, call.target.slot, mode, activation);
}
