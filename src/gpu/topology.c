#include "gpu/device.h"

#include "base/loop.h"
#include "core/card/links.h"

#include <limits.h>

/* The most links that any release of NVML knows. */
#define LINKS_MAX 36
/* Links may come up some time after the driver loads, or after MIG mode ends. */
#define LINKS_RETRY_MS 30000
/* Linux has at most this many NUMA nodes. */
#define NUMA_NODES_MAX 1024
#define WORD_BITS (CHAR_BIT * sizeof(unsigned long))

char *pci_bus_id(const nvml_pci_info *pci)
{
    return xasprintf("%04x:%02x:%02x.0", pci->domain, pci->bus, pci->device);
}

static void read_far_end(struct device *device, unsigned link)
{
    unsigned type = NV_NVLINK_DEVICE_TYPE_GPU; /* old drivers cannot tell */
    nvml_pci_info pci = {0};

    if (NVML(DeviceGetNvLinkRemoteDeviceType, device->handle, link, &type) == NV_SUCCESS &&
        type == NV_NVLINK_DEVICE_TYPE_SWITCH)
        device->card.links.to_switch = true;
    if (type != NV_NVLINK_DEVICE_TYPE_GPU ||
        NVML(DeviceGetNvLinkRemotePciInfo_v2, device->handle, link, &pci) != NV_SUCCESS)
        return;

    CLEANUP_FREE char *peer = pci_bus_id(&pci);

    strings_add_once(&device->card.links.peers, peer);
}

void device_read_links(struct device *device)
{
    const struct card *card = &device->card;
    bool has_ports = false;

    if (card->mig == MIG_ON || card->nvlink == NVLINK_WAITING)
        device->links_due_ms = 0;
    if (card->mig == MIG_ON || links_any(&card->links) || now_ms() < device->links_due_ms)
        return;

    /* One link to a switch reaches every card that has one. */
    for (unsigned link = 0; link < LINKS_MAX && !card->links.to_switch; link++) {
        unsigned active = 0, status = NVML(DeviceGetNvLinkState, device->handle, link, &active);

        has_ports |= !nvml_means_absent(status);
        if (status == NV_SUCCESS && active)
            read_far_end(device, link);
    }
    if (card->nvlink != NVLINK_WAITING)
        device->links_due_ms = has_ports ? now_ms() + LINKS_RETRY_MS : INT64_MAX;
}

int device_nearest_numa_node(const struct device *device)
{
    unsigned long mask[NUMA_NODES_MAX / WORD_BITS] = {0};
    int nearest = -1, count = 0;

    if (NVML(DeviceGetMemoryAffinity, device->handle, COUNT_OF(mask), mask, NV_AFFINITY_SCOPE_NODE) !=
        NV_SUCCESS)
        return -1;
    for (unsigned node = 0; node < NUMA_NODES_MAX; node++)
        if (mask[node / WORD_BITS] >> node % WORD_BITS & 1) {
            nearest = (int)node;
            count++;
        }
    return count == 1 ? nearest : -1;
}
