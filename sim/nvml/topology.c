/* A card's NVLinks, and the memory that is nearest to it. */
#include "nvml/call.h"

#include <limits.h>
#include <string.h>

static enum wiring wiring_of(const struct call *call)
{
    if (call->state.wiring != WIRING_OF_MODEL)
        return call->state.wiring;
    return call->model->sxm ? WIRING_SWITCH : WIRING_NONE;
}

/* A bridge joins two cards of one model in neighbouring slots. */
static int bridged_slot(const struct call *call)
{
    return call->target.slot ^ 1;
}

static bool links_are_up(const struct call *call)
{
    const struct card *other = &call->state.cards[bridged_slot(call)];

    if (call->card->mig)
        return false;
    if (wiring_of(call) == WIRING_PAIRS)
        return other->present && other->model == call->card->model && !other->mig && !other->lost;
    return wiring_of(call) == WIRING_SWITCH;
}

EXPORT nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active)
{
    CALL(device, ON_CARD, active && link < NVML_NVLINK_MAX_LINKS);
    if (link >= call.model->nvlinks)
        return NVML_ERROR_NOT_SUPPORTED;
    *active = links_are_up(&call) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                        nvmlIntNvLinkDeviceType_t *type)
{
    CALL(device, ON_CARD, type && link < NVML_NVLINK_MAX_LINKS);
    if (link >= call.model->nvlinks || !links_are_up(&call))
        return NVML_ERROR_NOT_SUPPORTED;
    *type = wiring_of(&call) == WIRING_SWITCH ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
    return NVML_SUCCESS;
}

/* A switch has no address that a caller could use. Of a card, only the address is filled in. */
EXPORT nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link,
                                                        nvmlPciInfo_t *pci)
{
    CALL(device, ON_CARD, pci && link < NVML_NVLINK_MAX_LINKS);
    if (link >= call.model->nvlinks || !links_are_up(&call))
        return NVML_ERROR_NOT_SUPPORTED;
    if (wiring_of(&call) == WIRING_SWITCH) {
        *pci = (nvmlPciInfo_t){.domain = UINT_MAX, .bus = 0xff, .device = 0xff};
        return copy_text(pci->busId, sizeof pci->busId, "FFFFFFFF:FF:FF.0");
    }
    struct pci_address address = card_address(&call.state, bridged_slot(&call));
    *pci = (nvmlPciInfo_t){.domain = address.domain, .bus = address.bus};
    return copy_text(pci->busId, sizeof pci->busId, BUS_ID(address));
}

/* A guest knows of no node, unless it was created with --numa. */
EXPORT nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long *nodes,
                                                nvmlAffinityScope_t scope)
{
    CALL(device, ON_CARD, nodes && words && scope <= NVML_AFFINITY_SCOPE_SOCKET);
    unsigned node = card_address(&call.state, call.target.slot).numa_node, bits = CHAR_BIT * sizeof *nodes;
    memset(nodes, 0, words * sizeof *nodes);
    if (node / bits < words && (!call.state.virtualization || call.card->numa_chosen))
        nodes[node / bits] = 1UL << node % bits;
    return NVML_SUCCESS;
}
