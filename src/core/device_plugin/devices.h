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

/* They borrow from the catalog's cards and offers. The devices of one card or slice are next to each
 * other. */
typedef VEC(struct kubelet_device) kubelet_devices;

/* A slice that is not there has no UUID, and is left out. */
kubelet_devices kubelet_devices_of(const struct catalog *catalog);
void kubelet_devices_clear(kubelet_devices *list);
/* NULL if there is none. */
const struct kubelet_device *kubelet_devices_find(const kubelet_devices *list, const char *id);

/* Adds the best `count` of `available` to `out`, including all of `required`, and as close together as
 * possible. Among equal choices, shares go where most are left, and cards and slices are chosen so that the
 * remaining ones stay close together. */
void kubelet_devices_prefer(const kubelet_devices *list, const strings *available, const strings *required,
                            size_t count, strings *out);

/* A grant is the devices of one container, and its UID follows from them alone. So the CDI names that the
 * kubelet has stored mean the same after a reboot. */
char *plugin_grant_uid(const strings *ids);

/* Whether the grant holds the device's offer although the kubelet may think that the device is free. That
 * happens with a claim that was prepared before the node changed its API, and with a slice that was recreated
 * under a new UUID. */
bool grant_holds_unknown_to_kubelet(const struct grant *grant, const kubelet_devices *list,
                                    const struct kubelet_device *device);

/* Makes the grant for the devices of one container. Only the kubelet knows who has a device, and it gives
 * those of an init container to later containers too, so an offer that is held is not refused. With
 * `running`, neither is one that has closed. */
int plugin_grant(const struct catalog *catalog, const strings *ids, bool running, struct grant *out,
                 struct error *err);
