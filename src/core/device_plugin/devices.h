/* A node's offers as devices of the device plugin API, and the grants that are made of them. */
#pragma once

#include "core/dra/device.h"
#include "core/ledger/ledger.h"

struct kubelet_device {
    /* The UUID of its card or slice, and "::N" for a share. These are the IDs of NVIDIA's plugin, so the
     * kubelet counts the devices of pods that started under that one, and dcgm-exporter can read them. */
    char *id;
    struct listing listing;
    const struct offer *offer;
};

/* They point into what the catalog points into. Those of one card or slice are next to each other. */
typedef VEC(struct kubelet_device) kubelet_devices;

/* A slice that is not there has no UUID, and is left out. */
kubelet_devices kubelet_devices_of(const struct catalog *catalog);
void kubelet_devices_clear(kubelet_devices *list);
/* NULL if there is none. */
const struct kubelet_device *kubelet_devices_find(const kubelet_devices *list, const char *id);

/* Adds the best `count` of `available` to `out`, with all of `required` among them: as close together as can
 * be. Among equals, shares go where most are left, and cards and slices where they part the others least. */
void kubelet_devices_prefer(const kubelet_devices *list, const strings *available, const strings *required,
                            size_t count, strings *out);

/* A grant is the devices of one container, and its UID follows from them alone. So the CDI names that the
 * kubelet has stored mean the same after a reboot. */
char *plugin_grant_uid(const strings *ids);
bool is_plugin_grant(const struct grant *grant);
/* Whether the grant has the ware's offer while the kubelet may take the ware to be free. So it is with a
 * claim that was prepared before the node changed its API, and with a slice that was made again under a new
 * UUID. */
bool grant_holds_unknown_to_kubelet(const struct grant *grant, const kubelet_devices *list,
                                    const struct kubelet_device *device);

/* The kubelet alone knows who has a device, and gives those of an init container to later containers too. So
 * it is no matter here that an offer is held. With `running`, nor is it that the offer has closed. */
int plugin_grant(const struct catalog *catalog, const strings *ids, bool running, struct grant *out,
                 struct error *err);
